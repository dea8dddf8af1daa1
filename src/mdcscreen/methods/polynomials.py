"""Orthogonal polynomials of transformed columns, for the omnibus test and the adaptive method.

For a transformed column x with weights w, the polynomials follow the three-term recurrence
(the Stieltjes procedure)

    pₖ₊₁ = (x - αₖ) pₖ - βₖ pₖ₋₁,    αₖ = pₖ'xpₖ / ‖pₖ‖²,    βₖ = ‖pₖ‖² / ‖pₖ₋₁‖²,

starting from p₀ = √w, so that each is stored multiplied by √w.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes
from mdcscreen.numerics.simd.access import gather, load, store
from mdcscreen.numerics.simd.jit import inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, maximum, minimum, where
from mdcscreen.numerics.sorting import Int32Array

# The transforms of a column: none, its normal scores, and cos(πu), where u in (0, 1) is the scaled
# rank among the distinct values. Polynomials in cos(πu) span the cosines cos(kπu).
RAW_VALUES, NORMAL_SCORES, RANK_COSINES = range(3)

# The recurrence ends when βₖ falls below this fraction of β₁. A heuristic bound on rounding error.
MIN_RELATIVE_BETA = 1e-10
# Added before truncation to an integer, this rounds to the nearest one, and halves down.
_ROUNDING_OFFSET = 0.499


class PolynomialBasis(NamedTuple):
    """The polynomials up to `degree` in one transform, and their prior probability."""

    transform: int
    degree: int
    prior: float


# The priors are heuristics that favor linear effects. Only the adaptive method uses them.
POLYNOMIAL_BASES = (
    PolynomialBasis(RAW_VALUES, 1, 0.7),
    PolynomialBasis(RAW_VALUES, 2, 0.06),
    PolynomialBasis(NORMAL_SCORES, 1, 0.1),
    PolynomialBasis(NORMAL_SCORES, 2, 0.02),
    PolynomialBasis(RANK_COSINES, 4, 0.06),
    PolynomialBasis(RANK_COSINES, 8, 0.04),
    PolynomialBasis(RANK_COSINES, 16, 0.02),
)
MAX_DEGREE = max(basis.degree for basis in POLYNOMIAL_BASES)


@lru_cache(1)
def build_rank_transform_table(row_count: int) -> Floats:
    """Tabulate the normal score (row 0) and the cosine (row 1) at the ranks 0, ½, 1, ..., n."""
    from scipy.special import ndtri

    quantiles = np.arange(2 * row_count + 1).clip(1, 2 * row_count - 1) / (2 * row_count)
    return np.array([ndtri(quantiles), np.cos(np.pi * quantiles)])


@inlined
def write_rank_transforms(
    runs: Runs, tile_index: int, table: Floats, transforms: Floats, table_indices: Int32Array
) -> Lanes:
    """Write the rank transforms of one tile's runs, and return its numbers of distinct values.

    Parameters
    ----------
    table
        The result of `build_rank_transform_table`.
    transforms
        Receives the normal scores and the cosines as [2, run, lane]. Ties share their mid-rank.
    table_indices
        Workspace of the same shape.
    """
    row_count = table.shape[1] // 2
    run_count = runs.values.shape[1]
    # Forward: the number of rows below each value, and its rank among the distinct values.
    observed_counts = tie_start = distinct_counts = broadcast_scalar(0)
    previous_value = broadcast_scalar(-np.inf)
    for run_index in range(run_count):
        value = load(runs.values, (tile_index, run_index))
        run_sizes = load_observed_run_sizes(runs, tile_index, run_index)
        is_new_value = (value > previous_value) & (run_sizes > 0)
        tie_start = where(is_new_value, observed_counts, tie_start)
        distinct_counts = where(is_new_value, distinct_counts + 1, distinct_counts)
        previous_value = where(is_new_value, value, previous_value)
        observed_counts += run_sizes
        store(transforms, (0, run_index), tie_start)
        store(transforms, (1, run_index), distinct_counts)
    # Backward: twice the mid-ranks, scaled to n rows.
    tie_stop = observed_counts
    next_tie_start = tie_start
    row_scale = row_count / maximum(observed_counts, 1)
    distinct_scale = row_count / maximum(distinct_counts, 1)
    for run_index in range(run_count - 1, -1, -1):
        tie_start = load(transforms, (0, run_index))
        tie_stop = where(tie_start < next_tie_start, next_tie_start, tie_stop)
        next_tie_start = tie_start
        score_index = (tie_start + tie_stop) * row_scale + _ROUNDING_OFFSET
        store(table_indices, (0, run_index), minimum(score_index, 2 * row_count))
        doubled_rank = maximum(2 * load(transforms, (1, run_index)) - 1, 0)
        store(table_indices, (1, run_index), doubled_rank * distinct_scale + _ROUNDING_OFFSET)
    for transform_index in range(2):
        table_row = table[transform_index]
        for run_index in range(run_count):
            value = gather(table_row, table_indices, (transform_index, run_index))
            store(transforms, (transform_index, run_index), value)
    return distinct_counts


# For the latest polynomial p: ‖p‖², or 0 after a column's last one; p'xp; β; the threshold for β.
RecurrenceState = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def initialize_recurrence(x: Floats, sqrt_weights: Floats) -> RecurrenceState:
    """Return the state for p₀ = `sqrt_weights`. Both arguments are [row, lane]."""
    squared_norm = moment = broadcast_scalar(0)
    for row in range(len(x)):
        weight = load(sqrt_weights, row) * load(sqrt_weights, row)
        squared_norm = squared_norm + weight
        moment = moment + weight * load(x, row)
    return squared_norm, moment, broadcast_scalar(0), broadcast_scalar(0)


@inlined
def advance_recurrence(
    x: Floats,
    previous: Floats,
    current: Floats,
    output: Floats,
    state: RecurrenceState,
    target: Floats,
) -> tuple[RecurrenceState, Lanes]:
    """Write pₖ₊₁ to `output`, and return the new state and the product of pₖ₊₁ with `target`.

    `output` may be `previous`. A column with d distinct values has d - 1 non-constant polynomials,
    after which β is rounding error and the state's norm is 0.
    """
    current_norm, moment, beta, min_beta = state
    alpha = where(current_norm > 0, moment / current_norm, 0)
    squared_norm = moment = product = broadcast_scalar(0)
    for row in range(len(x)):
        value = load(x, row)
        polynomial = (value - alpha) * load(current, row) - beta * load(previous, row)
        store(output, row, polynomial)
        squared_norm = squared_norm + polynomial * polynomial
        moment = moment + polynomial * (polynomial * value)
        product = product + polynomial * target[row]
    beta = where(current_norm > 0, squared_norm / current_norm, 0)
    min_beta = where(min_beta > 0, min_beta, MIN_RELATIVE_BETA * beta)
    is_nonzero = beta > min_beta
    new_state = (where(is_nonzero, squared_norm, 0), moment, where(is_nonzero, beta, 0), min_beta)
    return new_state, product


@inlined
def compute_inner_products(tile: Floats, other_tile: Floats) -> Lanes:
    """Compute the inner product in each lane. Two accumulators hide the latency of addition."""
    last_row = len(tile) - 1
    even_sum = broadcast_scalar(0)
    odd_sum = load(tile, last_row) * load(other_tile, last_row) * (1 - last_row % 2)
    for row in range(0, last_row, 2):
        even_sum += load(tile, row) * load(other_tile, row)
        odd_sum += load(tile, row + 1) * load(other_tile, row + 1)
    return even_sum + odd_sum


@inlined
def scatter_to_rows(sorted_tile: Floats, row_indices: Int32Array, output: Floats) -> None:
    """Write each entry of `sorted_tile` to its original row in `output`."""
    for position in range(len(sorted_tile)):
        for lane in range(LANES):
            output[np.uint32(row_indices[position, lane]), lane] = sorted_tile[position, lane]
