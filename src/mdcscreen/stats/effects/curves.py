"""Curves of a numeric response y along one column x, for plots.

A curve is a quadratic regression spline in x, fitted by least squares or by quantile regression.
Its number of pieces minimizes the Bayesian information criterion (BIC; Schwarz 1978). The constants
below are heuristics that trade smoothness and time for detail. They affect plots only.
"""

from collections.abc import Iterable

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.quantile_regression import fit_quantile_regression
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.splines import build_spline_basis
from mdcscreen.stats.effects.levels import LevelCoding, split_into_tertiles
from mdcscreen.stats.null_model.fitted import FittedNullModel

SPLINE_DEGREE = 2
PIECE_COUNTS = (1, 2, 3, 5, 8, 12)
MIN_ROWS_PER_TERM = 12
MAX_FIT_ROWS = 20_000
# The fraction of x at each end where no curve is drawn. Means are stable further out than others.
MEAN_TRIM_FRACTION = 0.005
DEFAULT_TRIM_FRACTION = 0.015
# A curve is evaluated at this many quantiles, distinct values, and equally spaced values of x.
GRID_QUANTILE_COUNT = 80
GRID_DISTINCT_COUNT = 40
GRID_UNIFORM_COUNT = 60


def subsample_by_rank(x: Floats, max_count: int) -> Indices:
    """Return all row indices, or `max_count` at equally spaced ranks of x, including both ends."""
    if len(x) <= max_count:
        return np.arange(len(x))
    return np.argsort(x)[np.linspace(0, len(x) - 1, max_count).astype(np.intp)]


def list_piece_counts(x: Floats, sample_size: int) -> list[int]:
    """List the numbers of spline pieces that x and `sample_size` rows or events can support."""
    max_term_count = min(len(np.unique(x)) // 2, sample_size // MIN_ROWS_PER_TERM)
    max_piece_count = max(max_term_count - SPLINE_DEGREE, 1)
    return [count for count in PIECE_COUNTS if count <= max_piece_count]


def create_grid(x: Floats, trim_fraction: float = DEFAULT_TRIM_FRACTION) -> Floats:
    """Choose sorted values of x at which to evaluate a curve, omitting both tails."""
    probabilities = np.linspace(trim_fraction, 1 - trim_fraction, GRID_QUANTILE_COUNT)
    quantiles = np.quantile(x, probabilities, method="nearest")
    if quantiles[0] < quantiles[-1]:
        x = x[(x >= quantiles[0]) & (x <= quantiles[-1])]
    distinct_values = np.unique(x)
    sampled_values = distinct_values[subsample_by_rank(distinct_values, GRID_DISTINCT_COUNT)]
    return np.union1d(quantiles, sampled_values)


def fit_smooth_curve(x: Floats, y: Floats, tau: float | None = None) -> tuple[Floats, Floats]:
    """Return points on the conditional mean of y, or on its τ-quantile. x must not be constant."""
    grid = create_grid(x, MEAN_TRIM_FRACTION if tau is None else DEFAULT_TRIM_FRACTION)
    grid = np.union1d(grid, np.linspace(grid[0], grid[-1], GRID_UNIFORM_COUNT))
    median = np.median(y)
    row_indices = subsample_by_rank(x, MAX_FIT_ROWS)
    x = x[row_indices]
    y = y[row_indices] - median
    # For a quantile, the BIC is that of least squares on an exceedance indicator, which is faster.
    bic_response = y / (np.abs(y).max() or 1) if tau is None else 1.0 * (y > np.quantile(y, tau))

    def compute_bic(piece_count: int) -> float:
        basis = build_spline_basis(x, piece_count, SPLINE_DEGREE)
        residuals = bic_response - basis @ np.linalg.lstsq(basis, bic_response)[0]
        return float(len(x) * np.log(np.sum(residuals**2) + 1e-12) + piece_count * np.log(len(x)))

    piece_count = min(list_piece_counts(x, len(x)), key=compute_bic)
    basis = build_spline_basis(x, piece_count, SPLINE_DEGREE)
    if tau is None:
        coefficients = np.linalg.lstsq(basis, y)[0]
    else:  # B-splines sum to 1, so the intercept replaces the first of them.
        fit = fit_quantile_regression(Basis.from_columns(basis[:, 1:]), y, tau)
        coefficients = fit.coefficients
        coefficients[1:] += coefficients[0]
    grid_basis = build_spline_basis(x, piece_count, SPLINE_DEGREE, at=grid)
    return grid, median + grid_basis @ coefficients


def fit_line(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the x and y coordinates of the two ends of the least-squares line."""
    # The coefficients of the two linear B-splines are the line's values at its ends.
    end_values = np.linalg.lstsq(build_spline_basis(x, 1, 1), y)[0]
    return np.array([x.min(), x.max()]), np.asarray(end_values)


def compute_partial_residuals(
    null_model: FittedNullModel, is_observed: Array, y: Floats, x: Floats | LevelCoding
) -> Floats:
    """Compute y - Zγ, where γ comes from a joint fit of y on the covariates Z and a spline in x.

    Residuals on Z alone would lose the part of the effect of x that Z can predict. With B an
    orthonormal basis for x, γ solves (Z'Z - Z'BB'Z) γ = Z'(I - BB')y.

    Parameters
    ----------
    null_model
        Supplies Z. Without covariates, `y` itself is returned.
    is_observed
        A mask over the null model's rows, true where the column is not missing.
    y, x
        The responses and the column, on those rows.
    """
    if not (covariate_basis := null_model.basis):
        return y
    if isinstance(x, LevelCoding):
        column_basis = Basis.from_columns(np.empty((len(y), 0)), x.codes).orthonormalize()
    else:
        piece_count = min(len(x) // (3 * MIN_ROWS_PER_TERM) + 1, PIECE_COUNTS[-1])
        splines = build_spline_basis(x, piece_count, SPLINE_DEGREE)
        column_basis = Basis.from_columns(splines[:, 1:]).orthonormalize()

    def pad_missing_rows(values: Array) -> Array:
        padded = np.zeros((len(is_observed), *values.shape[1:]), values.dtype)
        padded[is_observed] = values
        return padded

    weighted_basis = covariate_basis.scale_rows(pad_missing_rows(column_basis.level_weights))
    level_products = weighted_basis.sum_by_group(pad_missing_rows(column_basis.level_codes))
    dense_columns = pad_missing_rows(column_basis.dense_columns)
    dense_products = covariate_basis.multiply_transposed(dense_columns)
    cross_products = np.hstack([level_products.T, dense_products])  # Z'B
    # The ridge gives a coefficient of 0 to a covariate that x determines.
    gram = covariate_basis.compute_gram(1.0 * is_observed, ridge=1e-9)
    residuals = pad_missing_rows(column_basis.residualize(y))
    coefficients = np.linalg.solve(
        gram - cross_products @ cross_products.T, covariate_basis.multiply_transposed(residuals)
    )
    covariate_effect = covariate_basis.multiply(coefficients)[is_observed]
    return np.asarray(y - (covariate_effect - covariate_effect.mean(axis=0)))


def select_associated_responses(
    responses: Floats, columns: Iterable[Floats], max_count: int
) -> tuple[Indices, Floats]:
    """Select the responses with the largest sums of squares between the tertiles of `columns`.

    Returns their ascending indices and their standardized values.
    """
    standardized = standardize(responses)
    between_squares = np.zeros(responses.shape[1])
    for x in columns:
        is_observed = ~np.isnan(x)
        tertiles = split_into_tertiles(x[is_observed])
        tertile_sums = tertiles.indicators.T @ standardized[is_observed]
        between_squares += (1 / tertiles.counts) @ tertile_sums**2
    response_indices = np.sort(np.argsort(-between_squares)[:max_count])
    return response_indices, standardized[:, response_indices]
