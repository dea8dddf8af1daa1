"""Firth's logistic regression of a genotype, from counts of rows instead of the rows themselves.

Rows are grouped into cells by their genotype x and by a bin of the null model's probability p. A
cell with N rows, the offset η = logit p and the residual total R adds

    (Np + R)δ - N log(1 + exp(η + δ)),    δ = a + bx,

to the log likelihood. The cost of a fit is then independent of the number of rows. Without
covariates there is one bin and the fit is exact. With covariates their coefficients stay fixed, and
N is rescaled so that the information on b at the null model is the exact one.
"""

from functools import partial

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.effects.step_error import get_fitted_means
from mdcscreen.stats.regression.design_matrix import DenseDesignMatrix, pad_rows
from mdcscreen.stats.regression.newton import Regression, RegressionFit, add_firth_penalty
from mdcscreen.stats.regression.residual_model import ResidualModel

# With the residuals, the bins fill the lanes of one pass over packed genotypes.
_BIN_COUNT = LANES - 1
# Heuristic: fixed coefficients are accepted if the exact information is within this fraction of
# that of the cells.
_MAX_INFORMATION_ERROR = 0.05
# A few carriers need not be typical of their bins. Heuristic: the resulting error, in standard
# errors, is below 0.1 if the standard deviation of η in those bins times the standard error is
# below this bound.
_MAX_BINNING_ERROR = 0.3


class GroupedLogisticRegression(Regression):
    """Models `event_counts` among `row_counts`, both [fit, cell], by [fit, term, cell] `terms`."""

    def __init__(
        self, event_counts: Floats, row_counts: Floats, offsets: Floats, terms: Floats
    ) -> None:
        super().__init__(DenseDesignMatrix(terms), firth=True)
        self._event_counts = pad_rows(event_counts)
        self._row_counts = pad_rows(row_counts)
        self._offsets = pad_rows(offsets)

    def evaluate(self, coefficients: Floats) -> RegressionFit:
        matrix = self.design_matrix
        log_odds = matrix.multiply(coefficients) + self._offsets
        odds = np.exp(log_odds)
        probabilities = odds / (1 + odds)
        expected_counts = self._row_counts * probabilities
        weights = expected_counts / (1 + odds)
        log_likelihood = np.vecdot(self._event_counts, log_odds)
        log_likelihood -= np.vecdot(self._row_counts, np.log1p(odds))
        score = matrix.multiply_transposed(self._event_counts - expected_counts)
        differentiate = partial(matrix.sum_weighted_cubes, weights * (0.5 - probabilities))
        information = matrix.compute_gram(weights)
        return add_firth_penalty(coefficients, log_likelihood, score, information, differentiate)


class GenotypeFitter:
    """Fits blocks of genotypes, given a binomial `model` of independent rows."""

    def __init__(self, model: ResidualModel) -> None:
        probabilities = get_fitted_means(model)
        residuals = model.residuals[:, 0]
        self._has_covariates = model.fitted_means is not None
        if not self._has_covariates:  # the residuals then have an arbitrary scale
            residuals = (residuals > 0) - probabilities
        bin_indices = _bin_probabilities(probabilities)
        indicators = 1.0 * (bin_indices == np.arange(bin_indices.max() + 1)[:, None])
        self._bin_probabilities = indicators @ probabilities / indicators.sum(axis=1)
        log_odds = np.log(probabilities) - np.log1p(-probabilities)
        self._bin_variances = np.array([log_odds[in_bin > 0].var() for in_bin in indicators])
        self._row_vectors = np.vstack([residuals, indicators])

    def fit_columns(self, block: Block, column_indices: Indices, information: Floats) -> Floats:
        """Return effects and standard errors as two rows, with NaN where cells do not suffice.

        `information` is the exact Fisher information at the null model of each of those columns.
        """
        columns = block.take(column_indices)
        runs = columns.get_runs(self._row_vectors)
        tile_indices, lanes = np.divmod(np.arange(len(column_indices)), LANES)
        x = runs.values[tile_indices, :, lanes] / columns.scale[tile_indices, lanes, None]
        sums = runs.sums.T[runs.sum_indices[tile_indices, :, lanes]]  # [column, run, vector]
        residual_totals = sums[..., 0]
        row_counts = sums[..., 1:]

        p = self._bin_probabilities
        run_weights = row_counts @ (p * (1 - p))
        x -= (np.vecdot(x, run_weights) / run_weights.sum(axis=1))[:, None]
        ratios = np.ones(len(x))
        if self._has_covariates:
            ratios = information / np.vecdot(x * x, run_weights)
        row_counts *= ratios[:, None, None]
        event_counts = row_counts * p
        event_counts[..., 0] += residual_totals

        cell_values = np.repeat(x, len(p), axis=1)
        regression = GroupedLogisticRegression(
            event_counts.reshape(cell_values.shape),
            row_counts.reshape(cell_values.shape),
            np.tile(np.log(p / (1 - p)), x.shape[1]),
            np.stack([np.ones_like(cell_values), cell_values], axis=1),
        )
        fit = regression.fit()
        se = np.sqrt(fit.covariance[:, 1, 1])
        bin_squares = np.einsum("cr,crb->cb", x * x, row_counts)
        offset_variances = bin_squares @ self._bin_variances / bin_squares.sum(axis=1)
        is_accurate = np.abs(ratios - 1) < _MAX_INFORMATION_ERROR
        is_accurate &= np.sqrt(offset_variances) * se < _MAX_BINNING_ERROR
        return np.where(is_accurate, [fit.coefficients[:, 1], se], np.nan)


def _bin_probabilities(probabilities: Floats) -> Indices:
    """Assign consecutive bin indices, so that the bins have about the same total of p(1 - p)."""
    levels = np.linspace(0, 1, _BIN_COUNT + 1)[1:-1]
    weights = probabilities * (1 - probabilities)
    edges = np.quantile(probabilities, levels, method="inverted_cdf", weights=weights)
    return np.unique(np.searchsorted(edges, probabilities), return_inverse=True)[1]
