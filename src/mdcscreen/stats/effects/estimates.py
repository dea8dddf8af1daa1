"""The linear effect b of a column x given the covariates' terms Z, and its standard error.

    numeric response       E y = Zγ + bx             least squares
    two classes            logit P(y = 1) = Zγ + bx  logistic regression with Firth's penalty
    censored times         log hazard = Zγ + bx      Cox regression with Firth's penalty

For least squares, one Newton step from the null model is the whole fit. The other two are iterated.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import BLOCK_VALUES, Array, Floats, Indices
from mdcscreen.numerics.basis import Basis, sum_by_group
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.scaling import orthonormalize
from mdcscreen.stats.effects.contrast import get_contrast, is_contrast_reversed, orient_effects
from mdcscreen.stats.effects.linear import Estimator, LinearEffects
from mdcscreen.stats.effects.tilting import fit_from_one_step
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.regression.cox import compute_expected_events, fit_log_risks
from mdcscreen.stats.regression.events import create_event_regression, fit_event_regression
from mdcscreen.stats.regression.logistic import compute_expit, fit_log_odds

# The largest row count × (term count)² at which every column is fitted with all terms of Z.
# A heuristic that trades the time per column against a bias of a few percent in strong effects.
MAX_EXACT_FIT_COST = 2**23
# Reducing Z leaves the constant and two terms, so it saves nothing up to this rank.
_REDUCED_RANK = 3
# A column of range 1 exceeds this standard error only if its complete rows carry no information.
_MAX_STANDARD_ERROR = 1e4
# Keeps the weighted basis invertible at rows whose fitted variance underflows.
_MIN_ROW_WEIGHT = 1e-12


class EventOutcome(NamedTuple):
    """The outcome of a logistic regression, or of a Cox regression if `time` is given."""

    event: Floats
    time: Floats | None
    label: str = ""  # the class or value that counts as the event
    reference: str = ""  # the other one


def get_event_outcome(response: Response) -> EventOutcome | None:
    """Interpret censored times, two classes, or numbers with two values as events."""
    y = response.observed[:, 0]
    if response.event is not None:
        return EventOutcome(response.event, y)
    if contrast := get_contrast(response):
        event_value = y.min() if is_contrast_reversed(response) else y.max()
        return EventOutcome(1.0 * (y == event_value), None, *contrast)
    return None


class NuisanceTerms:
    """The covariates' terms in a column's logistic or Cox regression.

    A fit costs the square of its term count. Above `MAX_EXACT_FIT_COST`, Z is therefore reduced to
    the null model's linear predictor and the weighted projections of the column's terms on Z.

    Attributes
    ----------
    terms
        The [term, row] terms that all columns share, without the constant.
    """

    def __init__(self, null_model: FittedNullModel, outcome: EventOutcome) -> None:
        event, time, *_ = outcome
        row_count = len(event)
        basis = null_model.basis or Basis.create_constant(row_count)
        self._weighted_basis: Basis | None = None
        if basis.rank <= _REDUCED_RANK or row_count * basis.rank**2 <= MAX_EXACT_FIT_COST:
            terms = basis.toarray()[:, 1:]
            self.terms = orthonormalize(terms - terms.mean(axis=0)).T * np.sqrt(row_count)
            return
        if time is None:
            predictor = fit_log_odds(event, basis)
            weights = compute_expit(predictor) * compute_expit(-predictor)
        else:
            predictor = fit_log_risks(time, event, basis)
            weights = compute_expected_events(time, event, predictor)
        self.terms = (predictor - np.average(predictor, weights=weights))[None]
        self._sqrt_weights = np.sqrt(np.maximum(weights, _MIN_ROW_WEIGHT))[:, None]
        self._weighted_basis = basis.scale_rows(self._sqrt_weights[:, 0]).orthonormalize()

    @property
    def is_reduced(self) -> bool:
        """Whether `terms` span less than Z."""
        return self._weighted_basis is not None

    def compute_projections(self, column_terms: Floats) -> Floats:
        """Project [..., term, row] `column_terms` on Z. Return no terms unless Z is reduced."""
        basis = self._weighted_basis
        if basis is None:
            return column_terms[..., :0, :]
        weighted_terms = np.nan_to_num(column_terms).mT * self._sqrt_weights
        return (basis.multiply(basis.multiply_transposed(weighted_terms)) / self._sqrt_weights).mT


class _SharedFit(NamedTuple):
    """The regression without a column, from which every column's fit starts."""

    nuisance: NuisanceTerms
    terms: Floats  # [term, row], with the constant for a logistic regression
    coefficients: Floats


class EffectEstimator:
    """Estimates b for each column of an n-by-k matrix, on the column's complete rows."""

    def __init__(self, null_model: FittedNullModel) -> None:
        self.null_model = null_model

    @cached_property
    def outcome(self) -> EventOutcome | None:
        """The events, if the response has any. Otherwise no fit needs iteration."""
        if self.null_model.omits_covariates:
            return None
        return get_event_outcome(self.null_model.response)

    def __call__(self, values: Floats) -> tuple[LinearEffects, Array | Estimator]:
        """Return the effects, and the `Estimator` of each column or of all."""
        null_model = self.null_model
        if null_model.has_slope and null_model.is_adjusted and not self.outcome:
            return _estimate_oriented_one_step(null_model, values), Estimator.LEAST_SQUARES
        observed_counts = np.count_nonzero(values == values, axis=0).astype(np.float64)
        means = np.nansum(values, axis=0) / np.maximum(observed_counts, 1)
        cluster_indices = null_model.covariance.aggregation_indices
        estimators: Array | Estimator = Estimator.LEAST_SQUARES
        if self.outcome and cluster_indices is not None:
            cluster_means = _average_by_cluster(values, cluster_indices)
            (_, _, effect, se, _), estimators = self._cluster_estimator(cluster_means)
        elif self.outcome:
            (effect, se), estimators = self._fit_events(values, means)
        elif null_model.has_slope:
            effect, se = _fit_simple_regressions(null_model, values, means)
        else:
            effect, se = np.full((2, len(means)), np.nan)
        return LinearEffects(observed_counts, means, effect, se, np.zeros(len(means))), estimators

    @cached_property
    def _cluster_estimator(self) -> EffectEstimator:
        """The estimator on one row per cluster, with the same reference class."""
        model = self.null_model.working_model
        reference_index = self.null_model.response.reference_index
        response = replace(model.response, reference_index=reference_index)
        return EffectEstimator(replace(model, response=response))

    def _fit_events(self, values: Floats, means: Floats) -> tuple[Floats, Array]:
        """Return effects and standard errors as two rows, and each column's `Estimator`.

        Columns are fitted at range 1. With dependent rows, a column whose fit does not converge
        keeps its one-step estimate.
        """
        estimates = np.full((2, len(means)), np.nan)
        estimators = np.full(len(means), Estimator.ONE_STEP.value, object)
        is_reduced = self._shared_fit.nuisance.is_reduced
        estimator = Estimator.FIRTH_REDUCED if is_reduced else Estimator.FIRTH
        if self.null_model.has_dependent_rows:
            one_step_effects = _estimate_oriented_one_step(self.null_model, values)
            estimates[:] = one_step_effects.effect, one_step_effects.se
            estimator = Estimator.FIRTH_TILTED
        ranges = _compute_ranges(values)
        (nonconstant_indices,) = np.nonzero(ranges > 0)
        batch_size = max(BLOCK_VALUES // 2 // (self._shared_fit.terms.size + len(values)), 1)
        for start in range(0, len(nonconstant_indices), batch_size):
            raise_if_cancelled()
            batch = nonconstant_indices[start : start + batch_size]
            scaled_columns = (values[:, batch] - means[batch]) / ranges[batch]
            one_step = estimates[:, batch] * ranges[batch]
            fitted = self._fit_batch(scaled_columns.T[:, None], one_step)
            estimates[:, batch] = np.where(np.isnan(fitted), one_step, fitted) / ranges[batch]
            estimators[batch[~np.isnan(fitted[0])]] = estimator.value
        return estimates, estimators

    def _fit_batch(self, column_terms: Floats, one_step: Floats) -> Floats:
        """Return the effects and standard errors of [column, 1, row] terms, as two rows."""
        assert self.outcome
        nuisance, shared_terms, shared_coefficients = self._shared_fit
        repeated_terms = np.broadcast_to(shared_terms, (len(column_terms), *shared_terms.shape))
        projections = nuisance.compute_projections(column_terms)
        terms = np.concatenate([repeated_terms, projections, column_terms], axis=1)
        start = np.pad(shared_coefficients, (0, terms.shape[1] - len(shared_coefficients)))
        regression = create_event_regression(self.outcome.event, self.outcome.time, terms)
        if self.null_model.has_dependent_rows:
            fit = fit_from_one_step(regression, start, *one_step)
        else:
            fit = regression.fit(start)
        effect = fit.coefficients[:, -1]
        se = np.sqrt(fit.covariance[:, -1, -1])
        return np.where((se < _MAX_STANDARD_ERROR) & ~np.isnan(effect), [effect, se], np.nan)

    @cached_property
    def _shared_fit(self) -> _SharedFit:
        assert self.outcome
        event, time, *_ = self.outcome
        nuisance = NuisanceTerms(self.null_model, self.outcome)
        constant = np.ones((1 if time is None else 0, len(event)))
        terms = np.vstack([constant, nuisance.terms])
        if not len(terms):
            return _SharedFit(nuisance, terms, np.empty(0))
        fit = fit_event_regression(event, time, terms[None])
        return _SharedFit(nuisance, terms, fit.coefficients[0])


@np.errstate(all="ignore")
def _fit_simple_regressions(null_model: FittedNullModel, values: Floats, means: Floats) -> Floats:
    """Return slopes and standard errors without covariates, as two rows.

    This equals the one-step estimate, but does not compile the score tests on a first run.
    """
    y = null_model.targets[:, 0]
    is_observed = 1.0 * (values == values)
    observed_counts = is_observed.sum(axis=0)
    ranges = _compute_ranges(values)
    x = np.nan_to_num((values - means) / ranges)
    x -= is_observed * (x.sum(axis=0) / observed_counts)  # the rounding error of `means`
    x_squares = (x * x).sum(axis=0)
    y_squares = (y * y) @ is_observed - (y @ is_observed) ** 2 / observed_counts
    cross_products = y @ x
    residual_squares = np.maximum(y_squares - cross_products**2 / x_squares, 0)
    cross_product_se = np.sqrt(residual_squares * x_squares / (observed_counts - 2))
    estimates: Floats = np.array([cross_products, cross_product_se]) / x_squares / ranges
    return estimates * null_model.residual_models[0].effect_scale


def _estimate_oriented_one_step(null_model: FittedNullModel, values: Floats) -> LinearEffects:
    # Imported here so that a plain screen does not load the score tests.
    from mdcscreen.stats.effects.one_step import estimate_one_step_effects

    effects = estimate_one_step_effects(null_model, values)
    return effects._replace(effect=orient_effects(null_model.response, effects.effect))


def _average_by_cluster(values: Floats, cluster_indices: Indices) -> Floats:
    """Average each column's non-missing values by cluster; NaN where a cluster has none."""
    sums = sum_by_group(cluster_indices, np.nan_to_num(values))
    counts = sum_by_group(cluster_indices, 1.0 * (values == values))
    return sums / np.where(counts, counts, np.nan)


def _compute_ranges(values: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(values) - np.fmin.reduce(values))
