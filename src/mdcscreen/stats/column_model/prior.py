"""The empirical Bayes prior of the columns' variances (Smyth 2004), with a trend (Law et al. 2014).

A column's residual variance s² on d degrees of freedom is distributed as σ² χ²(d) / d, and the
prior is 1 / σ² ~ χ²(d₀) / (d₀ s₀²). With ψ the digamma function and b(d) = ψ(d / 2) - log(d / 2),

    e = log s² - b(d)  has the mean  log s₀² - b(d₀)  and the variance  ψ'(d / 2) + ψ'(d₀ / 2).

The mean is a spline in the column's mean value, and the variance around it gives d₀. The posterior
variance is (d₀ s₀² + d s²) / (d₀ + d), and an F statistic on it has d₀ + d degrees of freedom.
"""

import math
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.splines import build_natural_spline_basis

# As in limma's `fitFDist`: the trend has this many terms besides the constant from this many
# columns on, and variances are raised to this fraction of their median, which bounds their logs.
TREND_TERM_COUNT = 3
MIN_TREND_COLUMN_COUNT = 30
MIN_RELATIVE_VARIANCE = 1e-5
# Heuristic: the spread of fewer variances says too little about d₀, so they are not pooled.
MIN_POOLED_COLUMN_COUNT = 10
# The trend is tabulated at this many quantiles of the means and as many equally spaced points.
_GRID_SIZE = 200
_NEWTON_STEP_COUNT = 30


class VariancePrior(NamedTuple):
    """d₀, and log s₀² at ascending `means`. With `df` = 0 the test is the ordinary F test."""

    df: float = 0
    means: Floats = np.zeros(1)
    log_variances: Floats = np.zeros(1)

    @np.errstate(divide="ignore")
    def compute_posterior_log_variances(
        self, means: Floats, log_residual_squares: Floats, residual_df: Floats
    ) -> Floats:
        """Compute the log posterior variance of columns with these means and log(d s²)."""
        log_prior_squares = np.log(self.df) + np.interp(means, self.means, self.log_variances)
        log_squares = np.logaddexp(log_prior_squares, log_residual_squares)
        return np.asarray(log_squares - np.log(self.df + residual_df))


def fit_variance_prior(
    means: Floats, log_residual_squares: Floats, residual_df: Floats
) -> VariancePrior:
    """Fit the prior by the method of moments, to columns with positive `residual_df`."""
    from scipy.special import digamma, polygamma

    def compute_log_bias(df: Floats | float) -> Floats:
        return np.asarray(digamma(df / 2) - np.log(df / 2))

    if len(means) < MIN_POOLED_COLUMN_COUNT:
        return VariancePrior()
    log_variances = log_residual_squares - np.log(residual_df)
    min_log_variance = np.median(log_variances) + math.log(MIN_RELATIVE_VARIANCE)
    unbiased_logs = np.maximum(log_variances, min_log_variance) - compute_log_bias(residual_df)
    grid, grid_trend, spread = _fit_trend(means, unbiased_logs)
    distinct_df, column_counts = np.unique(residual_df, return_counts=True)
    excess_spread = spread - np.average(polygamma(1, distinct_df / 2), weights=column_counts)
    # The prior cannot hold more information than all the columns together.
    prior_df = float(residual_df.sum())
    if excess_spread > polygamma(1, prior_df / 2):
        prior_df = 2 * _invert_trigamma(excess_spread)
    return VariancePrior(prior_df, grid, grid_trend + compute_log_bias(prior_df))


def _fit_trend(means: Floats, values: Floats) -> tuple[Floats, Floats, float]:
    """Return a grid of means, the trend of `values` there, and their variance around the trend."""
    probabilities = np.linspace(0, 1, _GRID_SIZE)
    extremes = [means.min(), means.max()]
    grid = np.union1d(np.quantile(means, probabilities), np.interp(probabilities, [0, 1], extremes))
    points = np.concatenate([means, grid])
    terms = np.ones((len(points), 1))
    if len(means) >= MIN_TREND_COLUMN_COUNT and len(grid) > 1:
        terms = np.hstack([terms, build_natural_spline_basis(means, TREND_TERM_COUNT, points)])
    coefficients, _, rank, _ = np.linalg.lstsq(terms[: len(means)], values)
    trend, grid_trend = np.split(terms @ coefficients, [len(means)])
    return grid, grid_trend, float(np.square(values - trend).sum() / (len(values) - rank))


def _invert_trigamma(value: float) -> float:
    """Solve ψ'(x) = `value` by Newton's method on 1 / ψ', which is convex (Smyth 2004)."""
    from scipy.special import polygamma

    x = 0.5 + 1 / value
    for _ in range(_NEWTON_STEP_COUNT):
        trigamma = polygamma(1, x)
        x += trigamma * (1 - trigamma / value) / polygamma(2, x)
    return float(x)
