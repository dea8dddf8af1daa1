"""The fields `pvalue_nonlinear` and `pvalue_dispersion`: what a column does beyond its slope.

Both are score tests for adding features F of the column x to a regression that has been fitted:

    curvature     the response, on the covariates and x
    dispersion    the absolute deviations of the residuals from their median, on the covariates
                  (Brown and Forsythe 1974); the residuals are from a flexible curve in x

F holds the first few cosines of the column's ranks. For a genotype, what they add to x is the
dominance term. With residuals e, row variances W and F orthogonal to the fitted terms under W, the
score U = F'e gives the chi-square statistic U'V⁻¹U. V is estimated both as F'WF and by the
sandwich, summed within subjects, and the smaller statistic is used: the first fails under unequal
variances or related rows, and the second under skewed residuals. The tests for several numbers of
cosines, responses or classes are combined by the Cauchy method.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.basis import Basis, sum_by_group
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.numerics.scaling import orthonormalize, standardize
from mdcscreen.stats.effects.estimates import get_event_outcome
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.subjects import SubjectCovariance
from mdcscreen.stats.regression.cox import compute_expected_events, fit_log_risks
from mdcscreen.stats.regression.logistic import compute_expit, fit_log_odds
from mdcscreen.stats.tails.combination import combine_pvalues_cauchy
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution

# The numbers of cosines, and the rows that each needs. They are heuristics: more cosines resolve
# narrower features, at the cost of degrees of freedom.
CURVATURE_COSINE_COUNTS = (2, 4, 10)
DISPERSION_COSINE_COUNTS = (1, 2, 4)
MIN_ROWS_PER_COSINE = 8
# Residuals of a standardized response below this are rounding error, and carry no evidence.
_MIN_RESIDUAL = 1e-9
# Keeps divisions finite at rows whose fitted variance, or one minus whose leverage, is zero.
_MIN_VARIANCE = 1e-12


class _Regression(NamedTuple):
    """A fit to which features may be added."""

    residuals: Floats
    variances: Floats  # of the residuals, by the model
    weighted_terms: Basis  # orthonormal, after scaling each row by its standard deviation


class _Outcome(NamedTuple):
    """A numeric response, a class indicator, or the event indicator of censored times."""

    values: Floats
    is_event: bool
    times: Floats | None = None

    def select_rows(self, row_indices: Indices) -> _Outcome:
        """Return the outcome on `row_indices`."""
        times = None if self.times is None else self.times[row_indices]
        return _Outcome(self.values[row_indices], self.is_event, times)

    def fit_terms(self, terms: Basis) -> _Regression:
        """Fit least squares, or a logistic or Cox regression, on the orthonormal `terms`."""
        if not self.is_event:
            residuals = terms.residualize(standardize(self.values))
            variance = residuals @ residuals / max(len(residuals) - terms.rank, 1)
            return _Regression(residuals, np.full(len(residuals), variance), terms)
        if self.times is None:
            means = compute_expit(fit_log_odds(self.values, terms))
            variances = means * (1 - means)
        else:
            log_risks = fit_log_risks(self.times, self.values, terms)
            means = variances = compute_expected_events(self.times, self.values, log_risks)
        variances = np.maximum(variances, _MIN_VARIANCE)
        weighted_terms = terms.scale_rows(np.sqrt(variances)).orthonormalize()
        return _Regression(self.values - means, variances, weighted_terms)


class ComponentTest:
    """Tests columns for curvature and for a change of variance, given one null model."""

    def __init__(self, null_model: FittedNullModel) -> None:
        covariance = null_model.covariance
        row_count = len(null_model.targets)
        self._outcomes = list(_iterate_outcomes(null_model))
        self._basis = null_model.basis or Basis.create_constant(row_count)
        self._subjects = covariance.subjects if isinstance(covariance, SubjectCovariance) else None

    def compute_log_pvalues(self, x: Floats, is_categorical: bool) -> tuple[float, float]:
        """Return the log p-values of curvature and of dispersion. Either is NaN if it is undefined.

        The levels of a categorical column have no curvature, and their indicators replace cosines.
        """
        raise_if_cancelled()
        rows = np.flatnonzero(~np.isnan(x))
        x = x[rows]
        distinct_values = np.unique(x)
        if len(distinct_values) < 2:
            return np.nan, np.nan
        _, level_codes = np.unique(self._basis.level_codes[rows], return_inverse=True)
        covariates = Basis.from_columns(self._basis.dense_columns[rows], level_codes)
        covariates = covariates.orthonormalize()
        subjects = None if self._subjects is None else self._subjects[rows]
        if is_categorical:
            curve_terms = features = 1.0 * (x[:, None] == distinct_values[1:])
            dispersion_counts: tuple[int, ...] = (features.shape[1],)
        else:
            features = _compute_rank_cosines(x, len(distinct_values))
            # Powers fit the tails, where cosines of the ranks are flat.
            powers = np.vander(standardize(x), min(len(distinct_values), 4), increasing=True)[:, 1:]
            curve_terms = np.hstack([powers, features])
            dispersion_counts = DISPERSION_COSINE_COUNTS

        curvature_tests = []
        dispersion_tests = []
        for outcome in (outcome.select_rows(rows) for outcome in self._outcomes):
            if outcome.values.min() == outcome.values.max():
                continue
            if not is_categorical:
                with suppress(InputError):  # The slope has no finite estimate.
                    line = outcome.fit_terms(_add_terms(covariates, curve_terms[:, :1]))
                    curvature_tests += _test_features(
                        line, features, CURVATURE_COSINE_COUNTS, subjects
                    )
            if not outcome.is_event:
                deviations = _compute_deviations(outcome, _add_terms(covariates, curve_terms))
                if np.ptp(deviations) > _MIN_RESIDUAL:
                    level = _Outcome(deviations, is_event=False).fit_terms(covariates)
                    dispersion_tests += _test_features(level, features, dispersion_counts, subjects)
        return _combine_tests(curvature_tests), _combine_tests(dispersion_tests)


def _iterate_outcomes(null_model: FittedNullModel) -> Iterator[_Outcome]:
    """Yield the responses. With kinship, numbers are taken less their predicted random effects."""
    response = null_model.response
    if null_model.has_slope and (outcome := get_event_outcome(response)):
        yield _Outcome(outcome.event, True, outcome.time)
    elif response.labels:
        for code in range(len(response.labels)):
            yield _Outcome(1.0 * (response.observed[:, 0] == code), is_event=True)
    else:
        has_kinship = null_model.covariance.option_name == "kinship"
        for values in (null_model.targets if has_kinship else response.observed).T:
            yield _Outcome(values, is_event=False)


def _compute_rank_cosines(x: Floats, distinct_count: int) -> Floats:
    """Return cos(πku) as [row, k], for the mid-ranks u of `x` in (0, 1) and k = 1, 2, ..."""
    row_limit = max(len(x) // MIN_ROWS_PER_COSINE, min(CURVATURE_COSINE_COUNTS))
    cosine_count = min(max(CURVATURE_COSINE_COUNTS), distinct_count - 1, row_limit)
    angles = np.pi * compute_mid_ranks(x) / len(x)
    return np.asarray(np.cos(angles[:, None] * np.arange(1, cosine_count + 1)))


def _add_terms(basis: Basis, terms: Floats) -> Basis:
    """Extend the orthonormal `basis` to span the [row, term] `terms`."""
    new_terms = orthonormalize(terms, basis.residualize)
    return replace(basis, dense_columns=np.hstack([basis.dense_columns, new_terms]))


def _compute_deviations(outcome: _Outcome, terms: Basis) -> Floats:
    """Compute the absolute deviations of the studentized residuals from their median."""
    residual_variances = np.maximum(1 - terms.leverages, _MIN_RESIDUAL)
    residuals = outcome.fit_terms(terms).residuals
    residuals = np.where(np.abs(residuals) > _MIN_RESIDUAL, residuals, 0)
    studentized = residuals / np.sqrt(residual_variances)
    return np.asarray(np.abs(studentized - np.median(studentized)))


def _test_features(
    fit: _Regression, features: Floats, feature_counts: tuple[int, ...], subjects: Indices | None
) -> list[tuple[float, int]]:
    """Return a chi-square and its degrees of freedom for each prefix of `features`."""
    has_residuals = np.abs(fit.residuals).max() > _MIN_RESIDUAL
    row_scales = np.sqrt(np.maximum(fit.variances, _MIN_VARIANCE))
    errors = has_residuals * fit.residuals / row_scales
    leverage_factors = np.sqrt(np.maximum(1 - fit.weighted_terms.leverages, _MIN_VARIANCE))
    tests = []
    for count in sorted({min(count, features.shape[1]) for count in feature_counts}):
        weighted_features = features[:, :count] * row_scales[:, None]
        directions = orthonormalize(weighted_features, fit.weighted_terms.residualize)
        if not directions.shape[1]:
            continue
        scores = errors @ directions
        contributions = directions * (errors / leverage_factors)[:, None]
        if subjects is not None:
            contributions = sum_by_group(subjects, contributions)
        sandwich = contributions.T @ contributions
        robust_statistic = scores @ np.linalg.pinv(sandwich, hermitian=True) @ scores
        tests.append((min(scores @ scores, robust_statistic), directions.shape[1]))
    return tests


def _combine_tests(tests: list[tuple[float, int]]) -> float:
    """Combine pairs of a chi-square and its degrees of freedom into one log p-value."""
    if not tests:
        return np.nan
    statistics, df = np.array(tests).T.copy()
    distribution = GammaNormalDistribution.from_eigenvalue_power_sums(df, df, df, df)
    log_pvalues = distribution.compute_log_sf(statistics)[:, None]
    if len(tests) == 1:
        return float(log_pvalues[0, 0])
    return float(combine_pvalues_cauchy(log_pvalues, np.full(log_pvalues.shape, True))[0])
