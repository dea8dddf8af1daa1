"""The second stage of the interaction test: each pair's products, given both main effects.

The joint test of d products has the statistic ‖S‖², for their whitened scores S. That is the
squared score of one direction, so its equivalent chi-square comes from the same tail as that of the
lines' product. It is then referred to χ² with d degrees of freedom, as in `TwoStageScoreTest`.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.methods.interactions.features import LINE_WEIGHT
from mdcscreen.methods.interactions.fits import LeastSquaresFit, LikelihoodFit, MainEffectsFit
from mdcscreen.methods.interactions.terms import PairTerms, build_pair_terms
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.scaling import orthonormalize_rows, standardize
from mdcscreen.stats.effects.contrast import get_contrast, orient_effects
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.independent import ROWS_PER_EVENT
from mdcscreen.stats.tails.f_distribution import compute_chi_square_log_sf


class PairBatch(NamedTuple):
    """Pairs whose variables are of the same two kinds."""

    values: Floats  # [variable, pair, row]: numbers or category codes, with NaN if missing
    are_categorical: tuple[bool, bool]


class PairEffects(NamedTuple):
    """The coefficient of each pair's centered product. It is NaN for a categorical variable."""

    n: Floats
    effect: Floats
    se: Floats
    df_resid: Floats


class SecondStage:
    """Tests pairs under `null_model`, by the product of their lines alone if `is_straight`."""

    def __init__(self, null_model: FittedNullModel, is_straight: bool) -> None:
        self._response = response = null_model.response
        self._is_straight = is_straight
        y = response.observed[:, 0]
        self.null_terms = (null_model.basis or Basis.create_constant(len(y))).toarray().T
        self.has_link = response.event is not None or get_contrast(response) is not None
        self._effective_row_count = float(len(y))
        if self.has_link:
            rare_count = min(np.sum(y == y.min()), np.sum(y == y.max()))
            event_count = rare_count if response.event is None else response.event.sum()
            self._effective_row_count = min(len(y), ROWS_PER_EVENT * event_count)

    @np.errstate(all="ignore")
    def compute_log_pvalues(self, batch: PairBatch) -> Floats:
        """Test each pair. One whose main effects leave nothing to test gets p = 1."""
        _, fit = self._fit_main_effects(batch)
        product_basis = orthonormalize_rows(fit.products)
        product_counts = product_basis.any(axis=2).sum(axis=1)
        directions = np.vecmat(np.matvec(product_basis, fit.errors), product_basis)
        log_pvalues = _test_direction(fit, directions, product_counts)
        if not any(batch.are_categorical) and (product_counts > 1).any():
            line_log_pvalues = _test_direction(fit, fit.products[:, 0], 1)
            combined = np.minimum(
                line_log_pvalues - np.log(LINE_WEIGHT), log_pvalues - np.log(1 - LINE_WEIGHT)
            )
            log_pvalues = np.where(product_counts > 1, combined, log_pvalues)
        return np.minimum(log_pvalues, 0)

    @np.errstate(all="ignore")
    def estimate_effects(self, batch: PairBatch) -> PairEffects:
        """Regress the response on both main effects and on the product of the centered values."""
        is_observed = ~np.isnan(batch.values).any(axis=0)
        row_counts = is_observed.sum(axis=1, dtype=np.float64)
        if any(batch.are_categorical):
            return PairEffects(row_counts, *np.full((3, len(row_counts)), np.nan))
        terms, fit = self._fit_main_effects(batch)
        values = np.where(is_observed, batch.values, 0)
        centered = (values - values.sum(axis=2, keepdims=True) / row_counts[:, None]) * is_observed
        ranges = np.abs(centered).max(axis=2)
        product = np.nan_to_num(centered / ranges[:, :, None]).prod(axis=0)
        estimates = np.where(fit.is_testable, fit.estimate_effects(product), np.nan)
        y = self._response.observed[:, 0]
        response_scale = 1 if self.has_link else np.ptp(y / 2) / np.ptp(standardize(y) / 2)
        effects, standard_errors = estimates * response_scale / ranges[0] / ranges[1]
        df_resid = row_counts - terms.basis.any(axis=2).sum(axis=1) - 1
        return PairEffects(
            row_counts, orient_effects(self._response, effects), standard_errors, df_resid
        )

    def _fit_main_effects(self, batch: PairBatch) -> tuple[PairTerms, MainEffectsFit]:
        terms = build_pair_terms(
            self.null_terms, *batch, self._effective_row_count, self._is_straight
        )
        if self.has_link:
            return terms, LikelihoodFit(self._response, terms)
        return terms, LeastSquaresFit(standardize(self._response.observed[:, 0]), terms)


def _test_direction(fit: MainEffectsFit, directions: Floats, df: Array | int) -> Floats:
    """Refer the equivalent chi-square of each pair's whitened direction to χ² with `df` degrees."""
    norms = np.linalg.norm(directions, axis=1)
    chi_squares = fit.compute_chi_squares(directions / norms[:, None])
    is_tested = fit.is_testable & (norms > 0) & (chi_squares > 0)
    return np.where(is_tested, compute_chi_square_log_sf(chi_squares, df), 0)
