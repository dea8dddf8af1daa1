"""Curves of a binary or censored response along one column x, for plots.

The model is a logistic or Cox regression with Firth's penalty and the linear predictor
η = b(x)'β + z'γ, where z holds the covariates' terms. The basis b is the indicators of a column's
levels, or else the line, parabola or rank spline that minimizes the BIC. A pointwise 95% interval
comes from the delta method on the scale of η.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.numerics.splines import build_spline_basis
from mdcscreen.stats.effects.curves import (
    MAX_FIT_ROWS,
    SPLINE_DEGREE,
    create_grid,
    list_piece_counts,
    subsample_by_rank,
)
from mdcscreen.stats.effects.estimates import EventOutcome, NuisanceTerms
from mdcscreen.stats.effects.levels import LevelCoding
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.regression.cox import sum_over_risk_sets
from mdcscreen.stats.regression.events import fit_event_regression
from mdcscreen.stats.regression.logistic import compute_expit
from mdcscreen.stats.regression.newton import RegressionFit

# The standard normal quantiles of the lower limit, the estimate and the upper limit.
INTERVAL_Z_SCORES = np.array([[-1.96], [0], [1.96]])
# Heuristic: the basis is chosen with only this many covariate terms, which bounds the time.
MAX_SELECTION_TERMS = 12
# Log odds are clipped here, so that no probability rounds to 0 or 1.
MAX_LOG_ODDS = 30
# Ranks are interpolated linearly between these quantiles of x, which keeps the curve smooth.
RANK_KNOT_PROBABILITIES = (0, 0.02, *np.linspace(0.1, 0.9, 7), 0.98, 1)


class ConfidenceBand(NamedTuple):
    """A curve `y` at the points `x`, with its pointwise 95% interval."""

    x: Floats
    lower: Floats
    y: Floats
    upper: Floats


def fit_risk_curve(
    null_model: FittedNullModel, outcome: EventOutcome, is_observed: Array, x: Floats | LevelCoding
) -> ConfidenceBand:
    """Fit the event probability, or the log hazard ratio against the average, along a column.

    With covariates, the probability at each x is averaged over the rows' covariates.

    Parameters
    ----------
    null_model, outcome
        The covariates and the events, on all rows.
    is_observed
        A mask over those rows, true where the column is not missing.
    x
        The column, where it is not missing.
    """
    row_indices = np.flatnonzero(is_observed)
    if isinstance(x, LevelCoding):
        row_indices = row_indices[x.codes >= 0]
    event = outcome.event[row_indices]
    time = None if outcome.time is None else outcome.time[row_indices]
    nuisance = NuisanceTerms(null_model, outcome)
    nuisance_terms = nuisance.terms[:, row_indices]
    if isinstance(x, LevelCoding):
        grid = np.arange(len(x.labels), dtype=np.float64)
        basis = x.indicators[x.codes >= 0]
        grid_basis = np.eye(len(x.labels))
    else:
        grid = create_grid(x)
        basis, grid_basis = _select_basis(event, time, x, grid, nuisance_terms)

    column_terms = np.zeros((basis.shape[1] - 1, len(outcome.event)))
    column_terms[:, row_indices] = (basis - basis.mean(axis=0)).T[1:]
    projections = nuisance.compute_projections(column_terms)[:, row_indices]
    nuisance_terms = np.vstack([nuisance_terms, projections])
    fit = _fit_basis(event, time, basis, nuisance_terms)
    if time is not None:
        grid_basis = (grid_basis - basis.mean(axis=0))[:, 1:]
    beta, gamma = np.split(fit.coefficients[0], [grid_basis.shape[1]])
    eta = grid_basis @ beta
    gradients = np.pad(grid_basis, [(0, 0), (0, len(gamma))])
    if time is None and len(gamma):
        eta, gradients = _average_over_covariates(eta, grid_basis, gamma, nuisance_terms)
    standard_errors = np.sqrt(((gradients @ fit.covariance[0]) * gradients).sum(axis=1))
    limits = eta + INTERVAL_Z_SCORES * standard_errors
    if time is not None:
        return ConfidenceBand(grid, *limits)
    lower, probabilities, upper = compute_expit(limits)
    if isinstance(x, LevelCoding) and not len(gamma):
        probabilities = event @ basis / x.counts  # the observed rates, without Firth's shrinkage
    lower = np.minimum(lower, probabilities)
    upper = np.maximum(upper, probabilities)
    return ConfidenceBand(grid, lower, probabilities, upper)


def estimate_kaplan_meier(time: Floats, event: Floats) -> tuple[Floats, Floats]:
    """Return the distinct times, and the Kaplan-Meier survival probability just after each."""
    distinct_times, time_indices = np.unique(time, return_inverse=True)
    at_risk_counts = sum_over_risk_sets(time_indices, np.ones(len(time)))
    hazards = np.bincount(time_indices, event) / at_risk_counts
    return distinct_times, np.cumprod(1 - hazards, dtype=np.float64)


def _fit_basis(
    event: Floats, time: Floats | None, basis: Floats, nuisance_terms: Floats
) -> RegressionFit:
    """Fit the [row, term] `basis`, which spans the constant, and [term, row] `nuisance_terms`."""
    column_terms = basis.T if time is None else basis.T[1:]  # a Cox model has no intercept
    return fit_event_regression(event, time, np.vstack([column_terms, nuisance_terms])[None])


def _select_basis(
    event: Floats, time: Floats | None, x: Floats, grid: Floats, nuisance_terms: Floats
) -> tuple[Floats, Floats]:
    """Return the candidate basis with the smallest BIC, evaluated at `x` and at `grid`."""
    event_count = event.sum() if time is not None else min(event.sum(), (1 - event).sum())
    sample_size = int(max(event_count, 2))

    def compute_bic(candidate: tuple[Floats, Floats]) -> float:
        basis = candidate[0]
        fit = _fit_basis(event, time, basis, nuisance_terms[:MAX_SELECTION_TERMS])
        firth_penalty = -np.linalg.slogdet(fit.covariance[0])[1] / 2
        log_likelihood = fit.log_likelihood[0] - firth_penalty
        return float(basis.shape[1] * np.log(sample_size) - 2 * log_likelihood)

    return min(_generate_candidate_bases(x, grid, sample_size), key=compute_bic)


def _generate_candidate_bases(
    x: Floats, grid: Floats, sample_size: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yield a line, a parabola, and splines in the rank of x, which are stable in sparse tails."""
    for degree in 1, 2:
        yield build_spline_basis(x, 1, degree), build_spline_basis(x, 1, degree, at=grid)
    knots = np.unique(np.quantile(x, RANK_KNOT_PROBABILITIES, method="nearest"))
    knot_ranks = np.interp(knots, np.sort(x), np.sort(compute_mid_ranks(x)))
    ranks = np.interp(x, knots, knot_ranks)
    grid_ranks = np.interp(grid, knots, knot_ranks)
    rank_range = knot_ranks[[0, -1]]
    for piece_count in list_piece_counts(x, sample_size):
        yield (
            build_spline_basis(rank_range, piece_count, SPLINE_DEGREE, at=ranks),
            build_spline_basis(rank_range, piece_count, SPLINE_DEGREE, at=grid_ranks),
        )


def _average_over_covariates(
    eta: Floats, grid_basis: Floats, gamma: Floats, nuisance_terms: Floats
) -> tuple[Floats, Floats]:
    """Return the logit of the mean probability at each grid point, and its gradient in (β, γ).

    `eta` is b(x)'β on the grid, and `nuisance_terms` is z as [term, row].
    """
    sampled_terms = nuisance_terms[:, subsample_by_rank(gamma @ nuisance_terms, MAX_FIT_ROWS)]
    log_odds = np.clip(eta[:, None] + gamma @ sampled_terms, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    probabilities = compute_expit(log_odds)  # [grid point, row]
    means = probabilities.mean(axis=1)
    derivatives = probabilities * (1 - probabilities) / sampled_terms.shape[1]
    beta_gradients = grid_basis * derivatives.sum(axis=1)[:, None]
    gamma_gradients = derivatives @ sampled_terms.T
    gradients = np.hstack([beta_gradients, gamma_gradients]) / (means * (1 - means))[:, None]
    return np.log(means / (1 - means)), gradients
