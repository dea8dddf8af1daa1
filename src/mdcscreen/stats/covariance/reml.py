"""Restricted maximum likelihood (REML) for the variance ratio of a mixed model.

The model for each of k error vectors is

    e ~ N(Zβ, σ²V),   V = I + τG,

with n-by-q fixed terms Z, a known covariance G of the random effect, and shared σ² and τ. With

    P = V⁻¹ - V⁻¹Z (Z'V⁻¹Z)⁻¹ Z'V⁻¹   and   u = τGPe, the predicted random effect,

twice the score for log τ is u'Pe / σ² - tr(τGP). Newton steps use the average information,
u'Pu / σ² (Gilmour, Thompson and Cullis 1995). The structure of G enters only through `RemlSums`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.cancellation import raise_if_cancelled

# Keeps V well conditioned when the errors have almost no variance of their own.
MAX_RATIO = 1e3
# The fit stops within this many standard errors of the solution. Smaller values cost more
# factorizations of V, for changes in τ that are far below its sampling error.
CONVERGENCE_TOLERANCE = 0.02
MAX_ITERATIONS = 40

# The trust region for log τ grows after a step in the same direction and shrinks after a reversal,
# so that the iteration cannot oscillate indefinitely. These three values are heuristics.
_MAX_LOG_STEP = np.log(16)
_STEP_GROWTH = 1.5
_STEP_SHRINKAGE = 0.8

# The log likelihood is nearly quadratic in τ while the Frobenius norm of τG is below this bound,
# so a Newton step to τ ≤ 0 can be accepted as the boundary solution.
_MAX_QUADRATIC_NORM = 0.5
# An information or a score below these bounds is rounding error, also for a float32 matrix G.
_MIN_INFORMATION = 1e-9
_MIN_SCORE = 1e-3


class RemlSums(NamedTuple):
    """The sums that determine the score and the information at one τ, added over the k vectors."""

    error_form: float  # e'Pe
    cross_form: float  # u'Pe
    effect_form: float  # u'Pu
    effect_df: float  # tr(τGP), the degrees of freedom that the random effect absorbs
    # The largest standardized change that this evaluation makes to a working response.
    response_change: float = 0


class MixedModel(ABC):
    """Errors, fixed terms and one structure of G.

    Parameters
    ----------
    df_resid
        k(n - q).
    has_working_response
        Whether the errors linearize a generalized linear model. Then σ² = 1, and each evaluation
        updates them.
    """

    def __init__(self, df_resid: int, has_working_response: bool = False) -> None:
        self.df_resid = df_resid
        self.has_working_response = has_working_response

    @property
    @abstractmethod
    def covariance_norm(self) -> float:
        """The Frobenius norm of G."""

    @abstractmethod
    def compute_sums(self, ratio: float) -> RemlSums | None:
        """Evaluate the model at τ = `ratio`, or return None if V is not positive definite."""


class RemlFit(NamedTuple):
    """The REML estimates."""

    ratio: float  # τ, which is exactly 0 if the random effect explains no variance
    dispersion: float  # σ²
    effect_df: float


def fit_reml(model: MixedModel) -> RemlFit:
    """Estimate τ and σ². A positive τ is also the last ratio at which `model` was evaluated."""
    ratio = 1.0
    max_ratio = MAX_RATIO
    max_step = _MAX_LOG_STEP
    step = 0.0
    for remaining_iterations in reversed(range(MAX_ITERATIONS)):
        raise_if_cancelled()
        while (sums := model.compute_sums(ratio)) is None:
            # Estimates from incomplete genotypes have slightly negative eigenvalues.
            if ratio <= 1:
                raise InputError(
                    "`kinship` has large negative eigenvalues, so it is not a covariance matrix"
                )
            ratio = max_ratio = ratio / 2
        if not sums.error_form > 0:  # the fixed terms fit exactly
            return RemlFit(0.0, 0.0, 0.0)
        dispersion = 1.0 if model.has_working_response else sums.error_form / model.df_resid
        score = sums.cross_form / dispersion - sums.effect_df
        information = sums.effect_form / dispersion
        if not model.has_working_response:  # σ² is profiled out
            information -= sums.cross_form**2 / (sums.error_form * dispersion)

        # The likelihood is flat if G is a multiple of I, or if the fixed terms span G.
        is_flat = ratio == 1 and information < _MIN_INFORMATION and score < _MIN_SCORE
        is_quadratic = ratio * model.covariance_norm < _MAX_QUADRATIC_NORM
        if ratio and (is_flat or (is_quadratic and score <= -information)):
            ratio = 0.0
            if model.has_working_response:
                continue
        is_stationary = score**2 < 2 * CONVERGENCE_TOLERANCE**2 * information
        is_on_boundary = not ratio or (ratio == max_ratio and score > 0)
        is_response_stable = sums.response_change < CONVERGENCE_TOLERANCE / 2
        if not remaining_iterations or ((is_stationary or is_on_boundary) and is_response_stable):
            break
        if ratio:
            if step * score < 0:
                max_step = _STEP_SHRINKAGE * abs(step)
            else:
                max_step = min(_STEP_GROWTH * max_step, _MAX_LOG_STEP)
            newton_factor = 1 + score / max(information, _MIN_INFORMATION)
            step = min(np.log(max(newton_factor, np.exp(-max_step))), max_step)
            ratio = min(ratio * np.exp(step), max_ratio)
    assert sums
    return RemlFit(float(ratio), float(dispersion), sums.effect_df)
