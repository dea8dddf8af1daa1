"""Least-squares residuals of the columns on the covariates, for methods that have no kernel.

For an orthonormal basis B and a column x with observed rows M, the residual is x - Bβ on M, where β
solves (B_M' B_M) β = B_M' x_M. Conjugate gradients solve this for eight columns at once. A complete
column needs one step, since B'B = I; a column with missing values needs a few more.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.centering import center_tile
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.keys import round_down_to_power_of_two
from mdcscreen.numerics.simd.lanes import LANES, Lanes, any_lane, broadcast_scalar, sqrt, where
from mdcscreen.numerics.tiles import Tiles

# A residual sum of squares below this fraction of the column's is rounding error from the basis.
_MIN_RESIDUAL_FRACTION = 1e-13
# Iteration stops when the squared gradient is below this fraction of that rounding error.
_GRADIENT_TOLERANCE = 1e-15
# Exact arithmetic would need one step per term at most. The factor allows for rounding.
_MAX_STEPS_PER_TERM = 4


class FlatBasis(NamedTuple):
    """A `Basis` in the form that compiled code reads, with its dense columns stored as rows."""

    level_codes: Indices
    level_count: int
    level_weights: Floats
    dense_rows: Floats

    @staticmethod
    def from_basis(basis: Basis) -> FlatBasis:
        """Convert a `Basis`."""
        dense_rows = np.ascontiguousarray(basis.dense_columns.T)
        return FlatBasis(basis.level_codes, basis.level_count, basis.level_weights, dense_rows)

    @staticmethod
    def from_dense_rows(dense_rows: Floats) -> FlatBasis:
        """Create a basis of `dense_rows` alone, with no factor levels and thus no intercept."""
        return FlatBasis(np.empty(0, np.intp), 0, np.empty(0), dense_rows)


def residualize_block(block: Block, basis: FlatBasis) -> Block:
    """Replace each column by its residual on the orthonormal `basis`, over its observed rows.

    The residuals have an arbitrary scale. A column in the span of `basis` becomes constant.
    """
    return Block.from_array(_compute_residuals(block.tiles, basis)[:, : block.column_count])


@compiled
def _compute_residuals(tiles: Tiles, basis: FlatBasis) -> Floats:
    term_count = basis.level_count + len(basis.dense_rows)
    row_count = len(basis.level_codes)
    tile_count = len(tiles.observed_counts)
    output = np.empty((row_count, tile_count * LANES))
    row_buffers = allocate_tiles(2, row_count)
    term_buffers = allocate_tiles(2, term_count)
    residuals = row_buffers[0]
    fitted = row_buffers[1]
    gradient = term_buffers[0]
    direction = term_buffers[1]
    for tile_index in range(tile_count):
        rounding_error = _MIN_RESIDUAL_FRACTION * center_tile(tiles, tile_index, residuals)
        has_missing = load(tiles.observed_counts, tile_index) < row_count
        gradient_squares = project_tile(basis, residuals, direction)
        tolerance = _GRADIENT_TOLERANCE * rounding_error
        is_active = gradient_squares > tolerance
        for _ in range(_MAX_STEPS_PER_TERM * term_count):
            fitted_squares = _multiply_basis(basis, direction, tiles.values[tile_index], fitted)
            step_size = where(is_active, gradient_squares / fitted_squares, 0)
            for row in range(row_count):
                store(residuals, row, load(residuals, row) - step_size * load(fitted, row))
            if not any_lane(is_active & has_missing):
                break
            previous_squares = gradient_squares
            gradient_squares = project_tile(basis, residuals, gradient)
            is_active = is_active & has_missing & (gradient_squares > tolerance)
            momentum = gradient_squares / previous_squares
            for term in range(term_count):
                conjugate = load(gradient, term) + momentum * load(direction, term)
                store(direction, term, where(is_active, conjugate, 0))
        residual_squares = broadcast_scalar(0)
        for row in range(row_count):
            residual_squares += load(residuals, row) * load(residuals, row)
        # Adding and subtracting this offset rounds to about 2⁻³⁴ of the root mean square, so that
        # rounding errors do not break ties.
        root_mean_square = sqrt(residual_squares / row_count)
        offset = 1.5 * 2**18 * round_down_to_power_of_two(root_mean_square + 1e-150)
        for row in range(row_count):
            x = load(tiles.values, (tile_index, row))
            rounded = load(residuals, row) + offset - offset
            rounded = where(residual_squares > rounding_error, rounded, 0)
            store(output, (row, tile_index * LANES), where(x == x, rounded, np.nan))
    return output


@inlined
def project_tile(basis: FlatBasis, tile: Floats, coordinates: Floats) -> Lanes:
    """Write B'x to `coordinates` for each column x of `tile`, and return their sum of squares."""
    dense_rows = basis.dense_rows
    row_count = len(tile)
    sum_of_squares = broadcast_scalar(0)
    for level in range(basis.level_count):
        store(coordinates, level, broadcast_scalar(0))
    for row in range(len(basis.level_codes)):
        level = basis.level_codes[row]
        total = load(coordinates, level) + load(tile, row) * basis.level_weights[row]
        store(coordinates, level, total)
    for level in range(basis.level_count):
        sum_of_squares += load(coordinates, level) * load(coordinates, level)
    for term in range(len(dense_rows)):
        # Two accumulators hide the latency of the additions.
        even_sum = broadcast_scalar(0)
        odd_sum = load(tile, row_count - 1) * dense_rows[term, row_count - 1] * (row_count % 2)
        for row in range(0, row_count - 1, 2):
            even_sum += load(tile, row) * dense_rows[term, row]
            odd_sum += load(tile, row + 1) * dense_rows[term, row + 1]
        coordinate = even_sum + odd_sum
        store(coordinates, basis.level_count + term, coordinate)
        sum_of_squares += coordinate * coordinate
    return sum_of_squares


@inlined
def _multiply_basis(basis: FlatBasis, coefficients: Floats, tile: Floats, fitted: Floats) -> Lanes:
    """Write Bβ to `fitted`, with 0 where `tile` is missing, and return its sum of squares."""
    sum_of_squares = broadcast_scalar(0)
    for row in range(len(tile)):
        x = load(tile, row)
        total = load(coefficients, basis.level_codes[row]) * basis.level_weights[row]
        for term in range(len(basis.dense_rows)):
            total += load(coefficients, basis.level_count + term) * basis.dense_rows[term, row]
        total = where(x == x, total, 0)
        store(fitted, row, total)
        sum_of_squares += total * total
    return sum_of_squares
