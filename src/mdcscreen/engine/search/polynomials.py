"""Projection of a fit's residuals on the orthogonal polynomials of each column."""

from typing import NamedTuple

import numpy as np

from mdcscreen.engine.search.contrasts import CategoricalContrasts
from mdcscreen.methods.polynomials import (
    advance_recurrence,
    build_rank_transform_table,
    initialize_recurrence,
    scatter_to_rows,
    write_rank_transforms,
)
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.centering import center_tile
from mdcscreen.numerics.residuals import FlatBasis, project_tile
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import (
    LANES,
    Lanes,
    any_lane,
    broadcast_scalar,
    maximum,
    sqrt,
    where,
)
from mdcscreen.numerics.tiles import Tiles

# This fraction of a column's squared norm is added to its residual's, which keeps that positive
# when the fit spans the column.
RESIDUAL_NORM_OFFSET = 1e-6


class CandidateColumns(NamedTuple):
    """Columns with the transforms on which polynomials are built. Arrays are [tile, row, lane]."""

    values: Floats  # NaN is a missing value
    transforms: tuple[Floats, ...]  # the first is centered, of unit norm, and 0 where missing
    column_count: int
    contrasts: dict[int, CategoricalContrasts]  # of the categorical columns, by position

    @staticmethod
    def from_block(
        block: Block, is_categorical: Array | bool = False, with_ranks: bool = True
    ) -> CandidateColumns:
        """Standardize the block, and if `with_ranks` also compute its two rank transforms."""
        values = block.tiles.values
        transforms = [_standardize_tiles(block.tiles)]
        if with_ranks:
            runs = block.get_runs(np.empty((0, block.row_count)))
            transforms += _transform_ranks(runs, build_rank_transform_table(block.row_count))
        positions = np.flatnonzero(np.broadcast_to(is_categorical, block.column_count))
        contrasts = {
            position: CategoricalContrasts(_get_lane(values, position))
            for position in positions.tolist()
        }
        return CandidateColumns(values, tuple(transforms), block.column_count, contrasts)

    def get_column(self, position: int) -> tuple[Floats, Floats]:
        """Return copies of one column's values, and of its transforms as [transform, row]."""
        transforms = np.array([_get_lane(tiles, position) for tiles in self.transforms])
        return _get_lane(self.values, position).copy(), transforms

    def flatten_tiles(self, tiled: Array) -> Array:
        """Reshape [..., tile, lane] to [..., column]."""
        padded = tiled.reshape(*tiled.shape[:-2], len(self.values) * LANES)
        return padded[..., : self.column_count]


def _get_lane(tiles: Floats, position: int) -> Floats:
    return tiles[position // LANES, :, position % LANES]


@compiled
def _standardize_tiles(tiles: Tiles) -> Floats:
    tile_count, row_count, _ = tiles.values.shape
    standardized = allocate_tiles(tile_count, row_count)
    for tile_index in range(tile_count):
        sum_of_squares = center_tile(tiles, tile_index, standardized[tile_index])
        inverse_norm = where(sum_of_squares > 0, 1 / sqrt(sum_of_squares), 0)
        for row_index in range(row_count):
            centered = load(standardized, (tile_index, row_index))
            store(standardized, (tile_index, row_index), centered * inverse_norm)
    return standardized


@compiled
def _transform_ranks(runs: Runs, table: Floats) -> tuple[Floats, Floats]:
    """Return the normal scores and the rank cosines, with the rows in their original order."""
    tile_count, row_count, _ = runs.values.shape
    normal_scores = allocate_tiles(tile_count, row_count)
    cosines = allocate_tiles(tile_count, row_count)
    sorted_transforms = allocate_tiles(2, row_count)
    workspace = np.empty((2, row_count, LANES), np.int32)
    for tile_index in range(tile_count):
        write_rank_transforms(runs, tile_index, table, sorted_transforms, workspace)
        row_indices = runs.sum_indices[tile_index]
        scatter_to_rows(sorted_transforms[0], row_indices, normal_scores[tile_index])
        scatter_to_rows(sorted_transforms[1], row_indices, cosines[tile_index])
    return normal_scores, cosines


class FitProjection(NamedTuple):
    """The arrays of a `WeightedFit` that `project_on_polynomials` needs."""

    sqrt_weights: Floats
    residuals: Floats  # [target, row]
    later_residuals: FlatBasis  # the same, without the first target
    fitted_basis: FlatBasis  # a column's squared products with this are subtracted from its norm
    subjects: Indices  # empty without random intercepts
    subject_shrinkage: Floats  # so is the square of its sum in each subject, times this
    residual_variance: float


@compiled
def project_on_polynomials(
    values: Floats, transformed: Floats, fit: FitProjection, max_degree: int
) -> tuple[Floats, Floats]:
    """Project the residuals on the polynomials of degree 1 to `max_degree` in each column.

    The polynomials are in `transformed`, and orthogonal on the rows where `values` is not missing.
    The linear one is adjusted for the fit exactly, and the others by its average effect.

    Returns two [degree, tile, lane] arrays: the explained sum of squares up to each degree, and the
    number of terms in it, which is below the degree for a column with few distinct values.
    """
    tile_count, row_count, _ = transformed.shape
    fitted_basis = fit.fitted_basis
    first_residuals = fit.residuals[0]
    explained_sums = np.empty((max_degree, tile_count, LANES))
    term_counts = np.empty((max_degree, tile_count, LANES))
    polynomials = allocate_tiles(2, row_count)
    subject_sums = allocate_tiles(2, len(fit.subject_shrinkage) + 1)
    workspace_size = fitted_basis.level_count + len(fitted_basis.dense_rows) + len(fit.residuals)
    workspace = allocate_tiles(1, workspace_size)[0]
    dense_trace = np.sum(fitted_basis.dense_rows * fitted_basis.dense_rows)
    residual_fraction = (row_count - fitted_basis.level_count - dense_trace) / (row_count - 1)
    for tile_index in range(tile_count):
        x = transformed[tile_index]
        current = polynomials[0]
        previous = polynomials[1]
        for row_index in range(row_count):
            value = load(values, (tile_index, row_index))
            store(current, row_index, where(value == value, fit.sqrt_weights[row_index], 0))
            store(previous, row_index, broadcast_scalar(0))
        state = initialize_recurrence(x, current)
        explained_sum = broadcast_scalar(0)
        term_count = broadcast_scalar(0)
        for degree_index in range(max_degree):
            if any_lane(state[0] > 0):
                state, product = advance_recurrence(
                    x, previous, current, previous, state, first_residuals
                )
                current, previous = previous, current
                squared_norm = state[0]
                variance = squared_norm
                robust_variance = broadcast_scalar(0)
                if len(fit.subjects):
                    reduction, robust_variance = _sum_over_subjects(current, fit, subject_sums)
                    variance -= reduction
                if degree_index:
                    variance *= residual_fraction
                else:
                    fitted_norm = project_tile(fitted_basis, current, workspace)
                    variance += RESIDUAL_NORM_OFFSET * squared_norm - fitted_norm
                later_products = project_tile(fit.later_residuals, current, workspace)
                increment = (product * product + later_products) / maximum(
                    variance, robust_variance
                )
                explained_sum += where(squared_norm > 0, increment, 0)
                term_count += where(squared_norm > 0, 1, 0)
            store(explained_sums, (degree_index, tile_index), explained_sum)
            store(term_counts, (degree_index, tile_index), term_count)
    return explained_sums, term_counts


@inlined
def _sum_over_subjects(tile: Floats, fit: FitProjection, sums: Floats) -> tuple[Lanes, Lanes]:
    """Return the squared norm that random intercepts absorb, and the cluster-robust variance.

    The latter is in units of the residual variance. `sums` is workspace.
    """
    absorbed_norm = broadcast_scalar(0)
    squared_scores = broadcast_scalar(0)
    for target_index in range(len(fit.residuals)):
        sums[:] = 0
        for row_index in range(len(tile)):
            x = load(tile, row_index)
            product = x * fit.residuals[target_index, row_index]
            subject = fit.subjects[row_index]
            store(sums, (0, subject), load(sums, (0, subject)) + x)
            store(sums, (1, subject), load(sums, (1, subject)) + product)
        absorbed_norm = broadcast_scalar(0)
        for subject in range(len(fit.subject_shrinkage)):
            total = load(sums, (0, subject))
            score = load(sums, (1, subject))
            absorbed_norm += fit.subject_shrinkage[subject] * total * total
            squared_scores += score * score
    return absorbed_norm, squared_scores / fit.residual_variance
