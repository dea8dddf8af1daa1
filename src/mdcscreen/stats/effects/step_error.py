"""How far a one-step log odds or hazard ratio can be from Firth's fit, in standard errors.

Let z be the score of a column x over its standard deviation, and γ₃ and γ₄ its standardized third
and fourth cumulants. In units of the standard error, the penalized score equation is

    z - t - γ₃t²/2 - γ₄t³/6 + γ₃/2 + (γ₄ - γ₃²)t/2 + ... = 0.

One step gives t = z, and inverting the series shows that this is off by about

    γ₃(z² - 1)/2 + (γ₄/6 - γ₃²/2)z³ - (γ₄/2 - γ₃²)z.

Row i has the weight wᵢ = pᵢ(1 - pᵢ), or its expected count of events, and W = Σ wᵢ. If x is
independent of the weights, γ₃ = skewness(x) mean(1 - 2p) / √W and |γ₄| ≤ kurtosis(x) / W. The terms
are added by magnitude, with heuristic allowances for what that leaves out. So the result estimates
an upper bound, but is not a guarantee.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, sqrt
from mdcscreen.stats.regression.residual_model import ResidualModel

# A one-step estimate is fitted to convergence if its error may exceed this many standard errors.
MAX_STEP_ERROR = 0.1


class EventWeights(NamedTuple):
    """Summaries of the row weights w of a logistic or Cox null model."""

    mean: float
    asymmetry: float  # the weighted root mean square of 1 - 2p; it is 1 for a Cox model
    variation: float  # the standard deviation of w(1 - 2p), over the mean of w
    nuisance_cost: float  # W times the fraction by which nuisance terms change an estimate

    @staticmethod
    def from_model(model: ResidualModel) -> EventWeights:
        """Summarize `model`, whose family is "binomial" or "poisson"."""
        means = get_fitted_means(model)
        weights = means
        slopes = np.ones(len(means))
        term_count = len(means) - model.df_resid
        if model.family == "binomial":
            weights = means * (1 - means)
            slopes = 1 - 2 * means
            nuisance_cost = 2 * term_count * weights.mean()
        else:  # centering within the risk sets costs Σ 1 / (rows at risk) degrees of freedom
            nuisance_cost = term_count + np.log(len(means))
        asymmetry = np.sqrt(np.average(slopes**2, weights=weights))
        variation = np.std(weights * slopes) / weights.mean()
        return EventWeights(weights.mean(), asymmetry, variation, nuisance_cost)


def get_fitted_means(model: ResidualModel) -> Floats:
    """Return each row's probability or expected count, also for a model without covariates."""
    if model.fitted_means is not None:
        return model.fitted_means
    return np.full(len(model.residuals), np.mean(model.residuals > 0))


def estimate_step_errors(
    weights: EventWeights, runs: Runs, z_scores: Floats, retained_fractions: Floats
) -> Floats:
    """Estimate the error of each column's one-step estimate, in standard errors.

    Parameters
    ----------
    weights
        Of the null model.
    runs
        The columns.
    z_scores
        The one-step estimates over their standard errors.
    retained_fractions
        Each column's information, over that of a column that is independent of the covariates.
    """
    skewness, kurtosis = _compute_shape_moments(runs).reshape(2, -1)
    row_counts = runs.observed_counts.ravel()
    total_weights = weights.mean * row_counts * np.minimum(retained_fractions, 1)
    confounding = np.abs(1 - retained_fractions)
    weighted_skewness = weights.asymmetry * (np.abs(skewness) + confounding * kurtosis**0.5)
    weighted_skewness += weights.variation * kurtosis / np.sqrt(row_counts)
    gamma3 = weighted_skewness / np.sqrt(total_weights)
    gamma4 = (kurtosis + 3 * weights.asymmetry**2) / total_weights
    z = np.abs(z_scores)
    errors = gamma3 * np.maximum(z * z - 1, 1) / 2
    errors += (gamma4 / 6 + gamma3**2 / 2) * z * z * z
    errors += (gamma4 / 2 + gamma3**2 + weights.nuisance_cost / total_weights) * z
    return np.asarray(errors)


@compiled
def _compute_shape_moments(runs: Runs) -> Floats:
    """Compute each column's skewness and kurtosis, as [moment, tile, lane]."""
    tile_count, run_count, _ = runs.values.shape
    moments = np.empty((2, tile_count, LANES))
    for tile_index in range(tile_count):
        row_count = load(runs.observed_counts, tile_index)
        min_value = load(runs.values, tile_index)
        total = squares = cubes = fourth_powers = broadcast_scalar(0)
        for i in range(run_count):
            size = load_observed_run_sizes(runs, tile_index, i)
            total = total + size * (load(runs.values, (tile_index, i)) - min_value)
        mean = total / row_count
        for i in range(run_count):
            x = load(runs.values, (tile_index, i)) - min_value - mean
            square = load_observed_run_sizes(runs, tile_index, i) * x * x
            squares = squares + square
            cubes = cubes + square * x
            fourth_powers = fourth_powers + square * x * x
        store(moments, (0, tile_index), cubes / (squares * sqrt(squares / row_count)))
        store(moments, (1, tile_index), fourth_powers * row_count / (squares * squares))
    return moments
