"""Regressions for the three aspects of a response that a column may explain.

- Rank location: least squares on the normal scores of y.
- Location: a redescending M-estimate (Hampel 1974), with rows weighted by their fitted precision.
- Dispersion: least squares on the half-normal scores of the absolute location residuals.

Residuals are leave-one-out throughout, so that an outlier cannot bend a curve towards itself.
Only a single numeric response with more than two values has all three aspects; any other has the
first alone.
"""

from functools import partial

import numpy as np

from mdcscreen.engine.search.evidence import WeightedFit
from mdcscreen.methods.aspects import (
    DISPERSION,
    LOCATION,
    RANK_LOCATION,
    compute_half_normal_scores,
)
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.ranks import compute_normal_scores
from mdcscreen.numerics.scaling import orthonormalize, round_residuals
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The constants below are heuristics that trade efficiency for robustness to outliers.
# Residuals are clipped at this multiple of their median absolute value (1.7 σ if they are normal).
HUBER_LIMIT = 2.5
# Beyond this multiple, a row's influence declines towards zero.
OUTLIER_LIMIT = 8
REWEIGHTING_STEP_COUNT = 3
# No row's fitted scale is below this quantile of the absolute residuals, as the smallest of them
# are small by chance.
MIN_SCALE_QUANTILE = 0.1
# The initial prior probabilities of rank location, location and dispersion.
ASPECT_PRIORS = (0.4, 0.4, 0.2)

NORMAL_MEDIAN_ABSOLUTE_DEVIATION = 0.67


class AspectFitter:
    """Fits the aspects of one response. Each call starts from the previous call's residuals."""

    def __init__(
        self,
        null_model: FittedNullModel,
        random_effects: LowRankRandomEffects | None,
        level_basis: Basis | None,
    ) -> None:
        self.random_effects = random_effects
        self._fit_weighted = partial(WeightedFit, level_basis=level_basis)
        response = null_model.response
        y = response.observed[:, 0]
        targets = null_model.targets
        is_numeric = response.kind == "numbers"
        if is_numeric:
            targets = np.column_stack(list(map(compute_normal_scores, response.observed.T)))
        self.rank_targets = build_centered_basis(targets) * np.sqrt(len(y))
        self.unit_weights = np.ones(len(y))
        self.priors = np.ones(1)
        if is_numeric and targets.shape[1] == 1 and len(np.unique(y)) > 2:
            self.priors = np.array(ASPECT_PRIORS)
            y = y - np.median(y)
            # If most rows are tied at the median, only the others measure the scale.
            self.differs_from_median = y != 0
            self.y = y / _compute_upper_median(np.abs(y[self.differs_from_median]))
            self.residuals = self.y
            self.row_scales = self.unit_weights

    def fit_aspects(self, design_matrices: list[Floats]) -> list[WeightedFit]:
        """Fit each aspect on its design matrix."""
        rank_fit = self._fit_unweighted(design_matrices[RANK_LOCATION], self.rank_targets)
        if len(design_matrices) == 1:
            return [rank_fit]
        location_terms = design_matrices[LOCATION]
        dispersion_terms = design_matrices[DISPERSION]
        if self.random_effects:  # whose covariance would not hold for weighted rows
            clipped_y = self.y.clip(-OUTLIER_LIMIT, OUTLIER_LIMIT)
            location_fit = self._fit_unweighted(location_terms, clipped_y[:, None])
            location_residuals = location_fit.compute_loo_residuals()
            dispersion_fit = self._fit_dispersion(dispersion_terms, location_residuals)
        else:
            self._update_residuals(location_terms)
            dispersion_fit = self._fit_dispersion(dispersion_terms, self.residuals)
            self.row_scales = self._estimate_row_scales(dispersion_terms)
            self._update_residuals(location_terms)
            huber_weights, outlier_weights = self._compute_robust_weights()
            clipped_y = self.y - self.residuals * (1 - huber_weights)
            sqrt_weights = outlier_weights / self.row_scales
            location_fit = self._fit_weighted(location_terms, clipped_y[:, None], sqrt_weights)
        rank_fit = self._refit_clipped_ranks(design_matrices[RANK_LOCATION], rank_fit)
        return [rank_fit, location_fit, dispersion_fit]

    def _refit_clipped_ranks(self, terms: Floats, rank_fit: WeightedFit) -> WeightedFit:
        """Clip the residuals at σ √(2 log n). In a close fit, even a rank can be an outlier."""
        residuals = rank_fit.compute_loo_residuals()
        sigma = self._compute_median_size(residuals) / NORMAL_MEDIAN_ABSOLUTE_DEVIATION
        limit = sigma * np.sqrt(2 * np.log(len(residuals)))
        clipped_targets = self.rank_targets - (residuals - residuals.clip(-limit, limit))[:, None]
        return self._fit_weighted(
            terms, clipped_targets, self.unit_weights, rank_fit.random_effects
        )

    def _fit_unweighted(self, terms: Floats, targets: Floats) -> WeightedFit:
        """Fit with unit weights, after estimating the variance of any random effects."""
        random_effects = self.random_effects and self.random_effects.fit_ratio(terms, targets)
        return self._fit_weighted(terms, targets, self.unit_weights, random_effects)

    def _fit_dispersion(self, terms: Floats, residuals: Floats) -> WeightedFit:
        scores = compute_half_normal_scores(_compute_rounded_sizes(residuals))
        return self._fit_unweighted(terms, scores[:, None])

    def _estimate_row_scales(self, terms: Floats) -> Floats:
        """Predict each row's absolute residual through its normal score.

        A half-normal score could be fitted as 0, which would give its row an unbounded weight.
        """
        sizes = _compute_rounded_sizes(self.residuals)
        scores = compute_normal_scores(sizes)
        fit = self._fit_weighted(terms, scores[:, None], self.unit_weights)
        predicted_scores = scores - fit.compute_loo_residuals()
        predicted_sizes = np.interp(predicted_scores, np.sort(scores), np.sort(sizes))
        return np.asarray(predicted_sizes.clip(np.quantile(sizes, MIN_SCALE_QUANTILE)))

    def _update_residuals(self, terms: Floats) -> None:
        """Take a few steps of iteratively reweighted least squares for the location."""
        for _ in range(REWEIGHTING_STEP_COUNT):
            huber_weights, outlier_weights = self._compute_robust_weights()
            sqrt_weights = np.sqrt(huber_weights) * outlier_weights / self.row_scales
            fit = self._fit_weighted(terms, self.y[:, None], sqrt_weights)
            self.residuals = fit.compute_loo_residuals()

    def _compute_robust_weights(self) -> Floats:
        """Return the fraction of each residual within `HUBER_LIMIT`, and within `OUTLIER_LIMIT`."""
        sizes = np.abs(self.residuals) / self.row_scales
        limits = self._compute_median_size(sizes) * np.array([[HUBER_LIMIT], [OUTLIER_LIMIT]])
        return np.asarray(limits / np.maximum(sizes, limits))

    def _compute_median_size(self, residuals: Floats) -> float:
        """Return the median absolute residual, with an offset that keeps it positive."""
        return _compute_upper_median(np.abs(residuals[self.differs_from_median])) + 1e-6


def build_centered_basis(matrix: Floats) -> Floats:
    """Return an orthonormal basis of the centered columns of `matrix`."""
    return orthonormalize(round_residuals(matrix - matrix.mean(axis=0)))


def _compute_rounded_sizes(residuals: Floats) -> Array:
    """Return absolute values in single precision, so that rounding error breaks no ties."""
    return np.clip(np.abs(residuals), 1e-5, 1e30).astype(np.float32)


def _compute_upper_median(values: Floats) -> float:
    middle_index = len(values) // 2
    return float(np.partition(values, middle_index)[middle_index])
