"""Least squares on each column's non-missing rows, by downdating an orthonormal basis.

Let Z be an n-by-q orthonormal basis and Zₘ its rows at which a column is missing. On the other rows
the Gram matrix is C = I - Zₘ'Zₘ, which costs O(q²) per missing row instead of per observed row.
The block of C that belongs to the levels of a factor is diagonal. It is eliminated first, and the
Schur complement of the dense terms is inverted.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis, PaddedBasis
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, reduce_sum

# A term with less than this fraction of its squared norm left on the observed rows is collinear
# with the earlier terms. Rounding leaves about 1e-16 per missing row.
_MIN_PIVOT = 1e-9


class MissingRows(NamedTuple):
    """The rows at which column j is missing are `row_indices[starts[j] : starts[j + 1]]`."""

    starts: Indices
    row_indices: Indices

    @staticmethod
    def from_mask(is_missing: Array) -> MissingRows:
        """Convert a [column, row] mask."""
        return MissingRows(*_list_true_entries(np.ascontiguousarray(is_missing)))


def solve_complete_cases(
    basis: Basis, missing_rows: MissingRows, right_sides: Floats
) -> tuple[Floats, Floats]:
    """Solve Cβ = g for each column's [column, vector, term] `right_sides` g.

    Return β, with 0 for collinear terms, and the rank of each C.
    """
    solutions = np.array(right_sides, order="C")
    ranks = _solve(basis.padded, missing_rows, solutions)
    return solutions, ranks


def multiply_missing_rows(basis: Basis, missing_rows: MissingRows, vectors: Floats) -> Floats:
    """Compute Zₘ'vₘ for each row v of the [vector, row] `vectors`, as [column, vector, term]."""
    products = _multiply(basis.padded, missing_rows, np.ascontiguousarray(vectors))
    return products[:, :, : basis.rank]


def residualize_complete_cases(
    basis: Basis, is_observed: Array, vectors: Floats
) -> tuple[Floats, Floats]:
    """Regress [column, vector, row] `vectors` on `basis`, where [column, row] `is_observed` holds.

    `vectors` must be 0 at the other rows. Return the residuals, which are 0 there too, and the rank
    of each regression.
    """
    coefficients = basis.multiply_transposed(vectors.mT)
    if is_observed.all():
        return vectors - basis.multiply(coefficients).mT, np.full(len(vectors), float(basis.rank))
    solutions, ranks = solve_complete_cases(
        basis, MissingRows.from_mask(~is_observed), coefficients.mT
    )
    return vectors - is_observed[:, None] * basis.multiply(solutions.mT).mT, ranks


@compiled
def _list_true_entries(mask: Array) -> tuple[Indices, Indices]:
    starts = np.zeros(len(mask) + 1, np.intp)
    indices = np.empty(np.count_nonzero(mask) + 1, np.intp)
    for column in range(len(mask)):
        position = starts[column]
        for row in range(mask.shape[1]):
            indices[np.uintp(position)] = row
            position += mask[column, row]
        starts[column + 1] = position
    return starts, indices[:-1]


@compiled
def _multiply(basis: PaddedBasis, missing_rows: MissingRows, vectors: Floats) -> Floats:
    starts = missing_rows.starts
    level_count = basis.level_count
    width = basis.dense_rows.shape[1]
    products = np.zeros((len(starts) - 1, len(vectors), level_count + width))
    for column in range(len(products)):
        for position in range(starts[column], starts[column + 1]):
            row = missing_rows.row_indices[position]
            for vector in range(len(vectors)):
                value = vectors[vector, row]
                products[column, vector, basis.level_codes[row]] += basis.level_weights[row] * value
                for start in range(0, width, LANES):
                    index = column, vector, level_count + start
                    summand = load(basis.dense_rows, (row, start)) * value
                    store(products, index, load(products, index) + summand)
    return products


@compiled
def _solve(basis: PaddedBasis, missing_rows: MissingRows, solutions: Floats) -> Floats:
    """Overwrite the right sides in `solutions`, and return the ranks."""
    starts = missing_rows.starts
    dense_count = basis.dense_count
    width = basis.dense_rows.shape[1]
    ranks = np.full(len(solutions), float(basis.level_count + dense_count))
    level_pivots = np.empty(basis.level_count)
    cross_block = np.empty((basis.level_count, width))
    schur = np.empty((dense_count, width))
    workspace = np.zeros((2, width))
    for column in range(len(solutions)):
        if starts[column] == starts[column + 1]:
            continue
        level_pivots.fill(1)
        cross_block.fill(0)
        schur.fill(0)
        for position in range(starts[column], starts[column + 1]):
            row = missing_rows.row_indices[position]
            level = basis.level_codes[row]
            level_pivots[level] -= basis.level_weights[row] ** 2
            _subtract_row(cross_block, level, basis.level_weights[row], basis.dense_rows, row)
            _subtract_outer_product(schur, 1.0, basis.dense_rows, row)
        for term in range(dense_count):
            schur[term, term] += 1
        for level in range(basis.level_count):
            if level_pivots[level] < _MIN_PIVOT:
                level_pivots[level] = np.inf
                ranks[column] -= 1
            elif level_pivots[level] < 1:
                _subtract_outer_product(schur, 1 / level_pivots[level], cross_block, level)
        ranks[column] -= _invert(schur)
        _substitute(level_pivots, cross_block, schur, solutions[column], workspace)
    return ranks


@inlined
def _subtract_row(target: Floats, index: int, factor: float, source: Floats, row: int) -> None:
    """Subtract `factor` × `source[row]` from `target[index]`."""
    for start in range(0, target.shape[1], LANES):
        product = load(source, (row, start)) * factor
        store(target, (index, start), load(target, (index, start)) - product)


@inlined
def _subtract_outer_product(matrix: Floats, factor: float, source: Floats, row: int) -> None:
    for start in range(0, matrix.shape[1], LANES):
        values = load(source, (row, start)) * factor
        for term in range(len(matrix)):
            store(matrix, (term, start), load(matrix, (term, start)) - values * source[row, term])


@inlined
def _invert(matrix: Floats) -> int:
    """Invert in place by Gauss-Jordan elimination. Return the number of collinear terms.

    Their rows and columns of the result are 0, which makes it a generalized inverse.
    """
    collinear_count = 0
    for term in range(len(matrix)):
        is_collinear = matrix[term, term] < _MIN_PIVOT
        collinear_count += is_collinear
        inverse_pivot = 0.0 if is_collinear else 1 / matrix[term, term]
        for row in range(len(matrix)):
            if row != term:
                multiplier = matrix[row, term] * inverse_pivot
                _subtract_row(matrix, row, multiplier, matrix, term)
                matrix[row, term] = -multiplier
        for start in range(0, matrix.shape[1], LANES):
            store(matrix, (term, start), load(matrix, (term, start)) * inverse_pivot)
        matrix[term, term] = inverse_pivot
    return collinear_count


@inlined
def _substitute(
    level_pivots: Floats, cross_block: Floats, inverse: Floats, vectors: Floats, workspace: Floats
) -> None:
    """Overwrite the [vector, term] right sides with the solutions. `workspace` has two rows."""
    level_count = len(level_pivots)
    for vector in range(len(vectors)):
        for term in range(len(inverse)):
            workspace[0, term] = vectors[vector, level_count + term]
        for level in range(level_count):
            _subtract_row(
                workspace, 0, vectors[vector, level] / level_pivots[level], cross_block, level
            )
        for start in range(0, inverse.shape[1], LANES):
            total = broadcast_scalar(0)
            for term in range(len(inverse)):
                total += load(inverse, (term, start)) * workspace[0, term]
            store(workspace, (1, start), total)
        for term in range(len(inverse)):
            vectors[vector, level_count + term] = workspace[1, term]
        for level in range(level_count):
            total = broadcast_scalar(0)
            for start in range(0, inverse.shape[1], LANES):
                total += load(cross_block, (level, start)) * load(workspace, (1, start))
            vectors[vector, level] = (vectors[vector, level] - reduce_sum(total)) / level_pivots[
                level
            ]
