"""Mixed models under a kinship matrix, solved by factorizing the covariance.

The notation is that of `reml`, with G = SKS for a kinship matrix K and a diagonal S. For a numeric
response S = I. A binary response is fitted by penalized quasi-likelihood (Breslow and Clayton
1993), as in GMMAT, and S holds the square roots of the binomial variances. Those change at
every iteration, so an eigendecomposition of K could not be reused.
"""

from functools import cached_property

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.scaling import orthonormalize, residualize
from mdcscreen.stats.covariance.factors import CovarianceFactor, FactoredPrecision
from mdcscreen.stats.covariance.kinship_matrix import Kinship
from mdcscreen.stats.covariance.reml import (
    CONVERGENCE_TOLERANCE,
    MAX_ITERATIONS,
    MixedModel,
    RemlFit,
    RemlSums,
)
from mdcscreen.stats.regression.logistic import compute_expit

# These keep the working response finite, and its updates damped, when the classes are separable.
_PROBABILITY_OFFSET = 1e-9
_MAX_LOG_ODDS = 20
_MAX_LOG_ODDS_STEP = 2


class KinshipMixedModel(MixedModel):
    """A numeric response under kinship. It keeps the factorization of its last evaluation.

    Parameters
    ----------
    kinship
        K.
    response
        The n errors e, already multiplied by `sqrt_weights`.
    terms
        The n-by-q fixed terms, before weighting.
    sqrt_weights
        The square roots of the rows' weights.
    """

    def __init__(
        self,
        kinship: Kinship,
        response: Floats,
        terms: Floats,
        sqrt_weights: Floats,
        has_working_response: bool = False,
    ) -> None:
        row_count, term_count = terms.shape
        super().__init__(row_count - term_count, has_working_response)
        self.sqrt_weights = sqrt_weights
        self._kinship = kinship
        self._errors = response
        self._terms = terms
        self._effect_scale: Floats = np.ones(row_count)  # the diagonal of S
        self._factor: CovarianceFactor | None = None
        self._response_change = 0.0

    @cached_property
    def covariance_norm(self) -> float:
        return self._kinship.scale * self._kinship.compute_norm()

    @property
    def residuals(self) -> Floats:
        """The weighted residuals r, whose covariance is σ² times `build_precision(1)`."""
        return self._projected_errors * self.sqrt_weights

    def compute_sums(self, ratio: float) -> RemlSums | None:
        if not self._solve(ratio):
            return None
        assert self._factor
        # VPe = e up to fixed terms, which P annihilates, so u needs no product with K.
        effects = self._residual_errors - self._projected_errors
        downdate = self._factor.whiten(self._whitened_terms, transpose=True)
        trace = self._factor.compute_inverse_trace() - np.vdot(downdate, downdate)
        return RemlSums(
            error_form=float(self._residual_errors @ self._projected_errors),
            cross_form=float(effects @ self._projected_errors),
            effect_form=float(effects @ self._multiply_precision(effects)),
            effect_df=float(self.df_resid - trace),
            response_change=self._response_change,
        )

    def fit_at_ratio(self, ratio: float) -> RemlFit:
        """Fit σ², or a working response, at τ = `ratio`. `effect_df` needs V⁻¹, so it is 0."""
        for _ in range(MAX_ITERATIONS):
            raise_if_cancelled()
            if not self._solve(ratio):
                ratio /= 2  # Rounding error can make V indefinite at a large τ.
            elif self._response_change < CONVERGENCE_TOLERANCE / 2:
                break
        dispersion = self._residual_errors @ self._projected_errors / self.df_resid
        return RemlFit(ratio, 1.0 if self.has_working_response else float(dispersion), 0.0)

    def build_precision(self, multiplier: float) -> FactoredPrecision:
        """Build `multiplier` times WPW, with W = diag(`sqrt_weights`)."""
        assert self._factor
        row_scale = self.sqrt_weights * np.sqrt(multiplier)
        return FactoredPrecision(self._factor, self._whitened_terms, row_scale)

    def _solve(self, ratio: float) -> bool:
        """Factorize V, and compute Pe. Return False if V is indefinite."""
        self._factor = None  # frees its memory for the next one
        row_scale = self._effect_scale * (ratio * self._kinship.scale) ** 0.5
        self._factor = self._kinship.factorize(row_scale)
        if self._factor is None:
            return False
        weighted_terms = orthonormalize(self._terms * self.sqrt_weights[:, None])
        self._whitened_terms = orthonormalize(self._factor.whiten(weighted_terms))
        self._residual_errors = residualize(self._errors, weighted_terms)
        self._projected_errors = self._multiply_precision(self._residual_errors)
        return True

    def _multiply_precision(self, vector: Floats) -> Floats:
        assert self._factor
        precision = FactoredPrecision(self._factor, self._whitened_terms, np.ones(len(vector)))
        return precision.multiply(vector)


class KinshipLogisticModel(KinshipMixedModel):
    """A 0/1 response under kinship, starting from the `probabilities` of another fit.

    After a fit, `probabilities` is conditional on each row's predicted random effect.
    """

    def __init__(
        self, kinship: Kinship, indicators: Floats, terms: Floats, probabilities: Floats
    ) -> None:
        sqrt_weights = np.sqrt(probabilities * (1 - probabilities))
        super().__init__(kinship, indicators, terms, sqrt_weights, has_working_response=True)
        self.probabilities = probabilities
        self._indicators = indicators
        odds = (probabilities + _PROBABILITY_OFFSET) / (1 - probabilities + _PROBABILITY_OFFSET)
        self._log_odds = np.log(odds)

    def _solve(self, ratio: float) -> bool:
        self.probabilities = compute_expit(self._log_odds)
        self.sqrt_weights = np.sqrt(self.probabilities * (1 - self.probabilities))
        self._effect_scale = self.sqrt_weights
        pearson_residuals = (self._indicators - self.probabilities) / self.sqrt_weights
        self._errors = self.sqrt_weights * self._log_odds + pearson_residuals
        if not super()._solve(ratio):
            return False
        change = pearson_residuals - self._projected_errors
        step = np.clip(change / self.sqrt_weights, -_MAX_LOG_ODDS_STEP, _MAX_LOG_ODDS_STEP)
        self._log_odds = np.clip(self._log_odds + step, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        self._response_change = float(np.abs(change).max())
        return True
