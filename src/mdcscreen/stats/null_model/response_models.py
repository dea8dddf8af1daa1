"""The regression of each kind of response y on the covariates z, with term selection.

    numbers           y = m(z) + s(z)ε, with log s additive          least squares
    class indicator   logit P(y = 1) = m(z)                          logistic regression
    censored times    log hazard = m(z) + baseline                   Cox regression

Each fit returns a `ResidualModel`: the residuals, and their covariance under the null hypothesis.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.scaling import standardize
from mdcscreen.stats.null_model.covariates import CovariateTerms
from mdcscreen.stats.null_model.term_selection import TermSelection
from mdcscreen.stats.regression.cox import compute_expected_events, fit_log_risks
from mdcscreen.stats.regression.logistic import compute_expit, fit_log_odds
from mdcscreen.stats.regression.residual_model import ResidualModel

# Bounds the number of refits. A heuristic.
_MAX_SELECTION_ROUNDS = 4
# Each absolute residual is shrunk towards their mean with this weight, so that no fitted scale is
# zero. A heuristic.
_SCALE_PRIOR_WEIGHT = 0.01
# No row is weighted as if its variance were below this fraction of the mean variance. Where y is at
# a floor its variance is 0 but no column can move it, so unbounded weights would remove all power.
_MIN_RELATIVE_VARIANCE = 0.2
# Normal errors exceed this z score of their skewness in 0.1% of studies.
_SKEWNESS_Z_THRESHOLD = 3
_MAX_SCALE_ITERATIONS = 50
_LOG_SCALE_TOLERANCE = 1e-9
# Residuals below this fraction of the response are rounding errors of the float32 curves.
_PERFECT_FIT_TOLERANCE = 1e-6
# Martingale residuals with a smaller range are all zero.
_MIN_MARTINGALE_RANGE = 1e-9


def fit_numeric_response(
    y: Floats, covariates: Mapping[str, CovariateTerms]
) -> tuple[ResidualModel, TermSelection, TermSelection, Floats | None]:
    """Fit the centered n-by-k `y`.

    Return the residuals, the terms of m, the terms of log s, and s unless it is constant.
    """
    mean_terms = TermSelection(covariates)
    scale_terms = TermSelection(covariates, is_scale_model=True)
    model = fit_with_term_selection(mean_terms, lambda basis: fit_least_squares(y, basis))
    scales = _fit_error_scales(model, scale_terms)
    if scales is None:
        return model, mean_terms, scale_terms, None
    variances = np.maximum(scales**2 / np.mean(scales**2), _MIN_RELATIVE_VARIANCE)
    if _resembles_exponential_family(y, mean_terms.basis, variances):
        fit_on_basis = partial(fit_quasi_likelihood, y, variances=variances / variances.mean())
    else:
        fit_on_basis = partial(fit_least_squares, y, weights=1 / variances / np.mean(1 / variances))
    return fit_with_term_selection(mean_terms, fit_on_basis), mean_terms, scale_terms, scales


def fit_class_indicator(
    indicator: Floats, covariates: Mapping[str, CovariateTerms]
) -> tuple[ResidualModel, TermSelection]:
    """Fit the 0/1 vector `indicator`. Return the residuals and the terms of m."""

    def fit_on_basis(basis: Basis) -> ResidualModel:
        probabilities = compute_expit(fit_log_odds(indicator, basis))
        residuals = (indicator - probabilities)[:, None]
        return ResidualModel.from_counts("binomial", residuals, probabilities, basis)

    terms = TermSelection(covariates)
    return fit_with_term_selection(terms, fit_on_basis), terms


def fit_censored_response(time: Floats, event: Floats, basis: Basis | None) -> ResidualModel:
    """Return martingale residuals, whose variance is each row's expected number of events."""
    log_risk = fit_log_risks(time, event, basis) if basis else np.zeros(len(time))
    expected_events = compute_expected_events(time, event, log_risk)
    residuals = (event - expected_events)[:, None]
    if np.ptp(residuals) < _MIN_MARTINGALE_RANGE:
        raise InputError("`event` marks no observed time at which another row is still at risk")
    basis = basis or Basis.create_constant(len(time))
    return ResidualModel.from_counts("poisson", residuals, expected_events, basis)


def fit_with_term_selection(
    terms: TermSelection, fit_on_basis: Callable[[Basis], ResidualModel]
) -> ResidualModel:
    """Alternate between fitting and adding significant terms to `terms`, until none is added."""
    model = fit_on_basis(terms.basis)
    for _ in range(_MAX_SELECTION_ROUNDS):
        if not terms.add_significant_terms(model.residuals, model.weights, model.known_variance):
            break
        model = fit_on_basis(terms.basis)
    return model


def fit_least_squares(y: Floats, basis: Basis, weights: Floats | None = None) -> ResidualModel:
    """Fit the centered n-by-k `y` on an orthonormal `basis`, with optional inverse variances.

    Each response's errors are scaled to a mean square of 1. Perfectly fitted responses are dropped.
    """
    if weights is None:
        model = ResidualModel("normal", y, 1, None, basis).project_residuals(y)
    else:
        sqrt_weights = np.sqrt(weights)
        directions = basis.scale_rows(sqrt_weights).orthonormalize().scale_rows(1 / sqrt_weights)
        model = ResidualModel("normal", y, 1, weights, directions)
        model = model.project_residuals(y * weights[:, None])
    error_rms = np.sqrt(np.square(model.errors).mean(axis=0))
    has_residuals = error_rms > _PERFECT_FIT_TOLERANCE * np.sqrt(np.square(y).mean(axis=0))
    if not has_residuals.any():
        raise create_perfect_fit_error()
    residuals = model.residuals[:, has_residuals] / error_rms[has_residuals]
    return replace(model, residuals=residuals, effect_scale=float(error_rms[0]))


def fit_quasi_likelihood(y: Floats, basis: Basis, variances: Floats) -> ResidualModel:
    """Fit `y` by ordinary least squares, and give its residuals the covariance of `variances`.

    Under a canonical link a column moves the mean in proportion to the variance, and the efficient
    score is the unweighted x'(y - m) (McCullagh and Nelder 1989). `variances` has the mean 1.
    """
    return fit_least_squares(basis.residualize(y) / variances[:, None], basis, variances)


def create_perfect_fit_error() -> InputError:
    """Create the error for covariates that leave no residuals."""
    return InputError("`covariates` explain the response in full, so no column can add to it")


def _resembles_exponential_family(y: Floats, basis: Basis, variances: Floats) -> bool:
    """Test whether the errors are skewed towards the side on which the variance is larger.

    Counts, amounts and responses at a floor or ceiling are: in an exponential family with the
    variance V(m), the third cumulant is VV'. A column then acts most where the variance is large,
    and inverse-variance weights would lose power. V is taken to be quadratic. For normal errors,
    Σ ±e³ has the variance 6n.
    """
    if y.shape[1] > 1:
        return False
    residuals = basis.residualize(y[:, 0])
    errors = standardize(residuals / np.sqrt(variances))
    means = y[:, 0] - residuals
    _, linear, quadratic = np.linalg.lstsq(np.vander(means, 3, increasing=True), variances)[0]
    slope_signs = np.sign(linear + 2 * quadratic * means)
    return bool(slope_signs @ errors**3 > _SKEWNESS_Z_THRESHOLD * np.sqrt(6 * len(errors)))


def _fit_error_scales(model: ResidualModel, terms: TermSelection) -> Floats | None:
    """Fit s by regressing the absolute residuals on z with a log link (Glejser 1969).

    Absolute values are less sensitive to heavy tails than squares. A row with leverage h has the
    weight 1 - h. Return None if no term is significant.
    """
    residual_df = np.maximum(1 - model.terms.leverages, 0)
    weighted_magnitudes = np.sqrt(np.square(model.residuals).sum(axis=1) * residual_df)
    prior = _SCALE_PRIOR_WEIGHT * weighted_magnitudes.sum() / residual_df.sum()
    weights = residual_df + _SCALE_PRIOR_WEIGHT
    magnitudes = (weighted_magnitudes + prior) / weights
    sqrt_weights = np.sqrt(weights)
    log_scales = np.full(len(magnitudes), np.log(magnitudes @ weights / weights.sum()))
    for _ in range(_MAX_SELECTION_ROUNDS):
        residuals = weights * (magnitudes / np.exp(log_scales) - 1)
        if not terms.add_significant_terms(residuals[:, None], weights):
            break
        basis = terms.basis.scale_rows(sqrt_weights).orthonormalize()
        for _ in range(_MAX_SCALE_ITERATIONS):
            working_residuals = sqrt_weights * (magnitudes / np.exp(log_scales) - 1)
            step = basis.multiply(basis.multiply_transposed(working_residuals)) / sqrt_weights
            step_length = np.abs(step).max()
            log_scales += step / max(step_length, 1)
            if step_length < _LOG_SCALE_TOLERANCE:
                break
    return np.exp(log_scales) if terms.basis.rank > 1 else None
