"""Blocks of columns, with the derived representations (sorted tiles, runs) that methods use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import (
    Array,
    Floats,
    Indices,
)
from mdcscreen.numerics.complete_cases import MissingRows
from mdcscreen.numerics.genotypes import (
    MISSING,
    ONE_COPY,
    TWO_COPIES,
    BitPlanes,
    PackedGenotypes,
)
from mdcscreen.numerics.moments import TargetMoments, compute_target_moments
from mdcscreen.numerics.runs import Runs, count_integer_runs, sum_by_label
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, where
from mdcscreen.numerics.sorting import SortedTiles, sort_tiles
from mdcscreen.numerics.sparse_runs import build_sparse_runs, compute_sparse_sums, pad_stored_values
from mdcscreen.numerics.tiles import Tiles, to_tiles

# A target's variance on the observed rows is rounding error below this fraction of the full one.
_MIN_VARIANCE_FRACTION = 1e-12


class Block:
    """Dense columns, stored as tiles.

    Per-column statistics have shape [tile, lane]; `flatten_lanes` converts them to one value per
    column. `row_vectors` always has shape [vector, row].
    """

    has_dense_tiles = True

    def __init__(self, tiles: Tiles, column_count: int) -> None:
        self.tiles = tiles
        self.column_count = column_count
        self.row_count = tiles.values.shape[1]
        self.observed_counts = tiles.observed_counts
        self.min_values = tiles.min_values
        self.max_values = tiles.max_values
        self.scale = tiles.scale  # applied to the values of `sorted_tiles` and of the runs
        self._cached_runs: tuple[Floats, Runs] | None = None  # keyed by its `row_vectors`

    @staticmethod
    def from_array(columns: Any) -> Block:
        """Create a dense block from a two-dimensional array."""
        return Block(to_tiles(columns), columns.shape[1])

    @cached_property
    def sorted_tiles(self) -> SortedTiles:
        """The tiles with each column sorted."""
        return sort_tiles(self.tiles)

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return bool(self.observed_counts.min() == self.row_count)

    @cached_property
    def missing_rows(self) -> MissingRows:
        """The rows at which each column is missing, including the padding lanes."""
        is_missing = np.isnan(self.to_dense().tiles.values).mT
        return MissingRows.from_mask(is_missing.reshape(-1, self.row_count))

    def to_dense(self) -> Block:
        """Return the same columns in a block whose `tiles` hold every value."""
        return self

    def take(self, column_indices: Indices) -> Block:
        """Return a block of the same type with only the columns at `column_indices`."""
        values = self.tiles.values[column_indices // LANES, :, column_indices % LANES].T
        return type(self)(to_tiles(values), len(column_indices))

    def get_runs(self, row_vectors: Floats) -> Runs:
        """Return the runs of equal values with their sums of `row_vectors`. The last is cached."""
        if self._cached_runs is None or self._cached_runs[0] is not row_vectors:
            self._cached_runs = row_vectors, self._compute_runs(row_vectors)
        return self._cached_runs[1]

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        values, row_indices, _ = self.sorted_tiles
        return Runs(values, None, row_indices, row_vectors, self.observed_counts)

    def score_runs(self, score: Callable[[Runs], Floats], targets: Floats) -> Floats:
        """Apply `score` to the runs: counted for small-integer columns, and sorted for the others.

        The two routes round differently, so a column's route depends on that column alone.
        """
        if self.has_dense_tiles and (counted := count_integer_runs(self.tiles, targets)):
            counted_runs, is_counted = counted
            if is_counted.all():
                return score(counted_runs)
            return np.where(is_counted, score(counted_runs), score(self.get_runs(targets)))
        return score(self.get_runs(targets))

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        """Compute each row's run index as int32 [column, row], or -1 where the value is missing."""
        return _invert_row_orders(runs.sum_indices, runs.observed_counts, column_indices)

    def sum_observed_rows(self, row_vectors: Floats) -> Floats:
        """Sum `row_vectors` over each column's non-missing rows, as [vector, tile, lane]."""
        return _sum_observed_rows(self.tiles.values, row_vectors)

    def compute_target_moments(self, targets: Floats, variance: float) -> TargetMoments:
        """Compute the moments of `targets` on each column's non-missing rows.

        `variance` is `compute_covariance_norm(targets)`, which applies to complete columns.
        """
        return compute_target_moments(self.tiles.values, self.observed_counts, targets, variance)

    def to_array(self) -> Floats:
        """Return the values as a [row, column] matrix."""
        padded = self.to_dense().tiles.values.transpose(1, 0, 2).reshape(self.row_count, -1)
        return padded[:, : self.column_count]

    def flatten_lanes(self, by_lane: Array) -> Array:
        """Flatten a [tile, lane] array, and drop the padding lanes of the last tile."""
        return by_lane.reshape(-1)[: self.column_count]


class SparseBlock(Block):
    """CSC columns without missing values. `tiles` holds one zero and the stored values."""

    has_dense_tiles = False

    def __init__(self, matrix: Any) -> None:
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        padded = pad_stored_values(matrix.indptr, matrix.data.astype(dtype, copy=False))
        super().__init__(to_tiles(padded), matrix.shape[1])
        self.matrix = matrix
        self.row_count = matrix.shape[0]
        self.observed_counts = np.full_like(self.observed_counts, self.row_count)

    def to_dense(self) -> Block:
        return Block.from_array(self.matrix.toarray())

    def take(self, column_indices: Indices) -> Block:
        return SparseBlock(self.matrix[:, column_indices])

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        if self._cached_runs:  # only the sums depend on `row_vectors`
            runs = self._cached_runs[1]
        else:
            runs = build_sparse_runs(self.matrix, self.sorted_tiles)
        return runs._replace(sums=compute_sparse_sums(self.matrix, row_vectors))

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        sum_indices = runs.sum_indices[column_indices // LANES, :, column_indices % LANES]
        run_indices = np.empty((len(column_indices), self.row_count + 1), np.int32)
        run_indices[:] = sum_indices.argmax(axis=1, keepdims=True)  # see `compute_sparse_sums`
        row_indices = np.minimum(sum_indices, self.row_count)
        np.put_along_axis(run_indices, row_indices, np.arange(sum_indices.shape[1]), axis=1)
        return run_indices[:, :-1].copy()


class GenotypeBlock(Block):
    """Packed allele counts. `tiles` holds 0, 1 and 2, clipped to each column's observed range."""

    has_dense_tiles = False

    def __init__(self, genotypes: PackedGenotypes) -> None:
        self.genotypes = genotypes
        self.bit_planes = BitPlanes(genotypes)
        row_count, self.column_count = genotypes.shape
        plane_counts = self._pad_to_tiles(self.bit_planes.sample_counts)
        missing_counts, one_counts, two_counts = plane_counts
        zero_counts = row_count - plane_counts.sum(axis=0)
        self._run_sizes = np.stack([zero_counts, one_counts, two_counts], axis=1)
        min_values = np.where(zero_counts > 0, 0, 2.0 - (one_counts > 0))
        max_values = np.where(two_counts > 0, 2, 1.0 * (one_counts > 0))
        values = np.stack([min_values, np.clip(1, min_values, max_values), max_values], axis=1)
        scale = np.ones_like(min_values)
        tiles = Tiles(values, min_values, max_values, row_count - missing_counts, scale)
        super().__init__(tiles, self.column_count)
        self.row_count = row_count

    def to_dense(self) -> Block:
        return Block.from_array(self.genotypes.unpack())

    @cached_property
    def missing_rows(self) -> MissingRows:
        starts, row_indices = self.bit_planes.find_marked_rows(MISSING)
        return MissingRows(np.pad(starts, (0, -self.column_count % LANES), "edge"), row_indices)

    def take(self, column_indices: Indices) -> Block:
        return GenotypeBlock(self.genotypes[:, column_indices])

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        one_sums = self._pad_to_tiles(self.bit_planes.sum_marked_rows(ONE_COPY, row_vectors))
        two_sums = self._pad_to_tiles(self.bit_planes.sum_marked_rows(TWO_COPIES, row_vectors))
        zero_sums = self.sum_observed_rows(row_vectors) - one_sums - two_sums
        sums = np.stack([zero_sums, one_sums, two_sums], axis=2)
        return Runs.from_levels(self.tiles.values, self._run_sizes, sums)

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        allele_counts = self.genotypes[:, column_indices].unpack().view(np.ndarray)
        return np.asarray(np.maximum(allele_counts.T, -1), np.int32)

    def sum_observed_rows(self, row_vectors: Floats) -> Floats:
        missing_sums = self.bit_planes.sum_marked_rows(MISSING, row_vectors)
        return self._pad_to_tiles(row_vectors.sum(axis=1, keepdims=True) - missing_sums)

    def compute_target_moments(self, targets: Floats, variance: float) -> TargetMoments:
        if self.is_complete:
            return super().compute_target_moments(targets, variance)
        if len(targets) > 1:
            return self.to_dense().compute_target_moments(targets, variance)
        with np.errstate(all="ignore"):
            power_sums = self.sum_observed_rows(np.vstack([targets, targets**2]))
            means, mean_squares = power_sums / self.observed_counts
        variances = mean_squares - means**2
        variances = np.where(variances > _MIN_VARIANCE_FRACTION * variance, variances, np.inf)
        is_complete = self.observed_counts == self.row_count
        return TargetMoments(
            self.observed_counts,
            np.where(is_complete, 0, means)[:, None].copy(),
            np.where(is_complete, variance, variances),
        )

    def _pad_to_tiles(self, by_column: Floats) -> Floats:
        """Reshape [k, column] to [k, tile, lane], repeating the last column as padding."""
        if padding := -self.column_count % LANES:
            by_column = np.hstack([by_column, *[by_column[:, -1:]] * padding])
        return by_column.reshape(len(by_column), by_column.shape[1] // LANES, LANES)


class LabelBlock(Block):
    """Columns of category codes 0, 1, ... Each code is one run, even if no row has it."""

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        label_count = int(max(self.max_values.max(), 0)) + 1
        sizes, sums = sum_by_label(self.tiles.values, label_count, row_vectors)
        return Runs.from_levels(np.arange(label_count)[:, None] + np.zeros_like(sizes), sizes, sums)

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        codes = self.tiles.values[column_indices // LANES, :, column_indices % LANES]
        return np.nan_to_num(codes, nan=-1).astype(np.int32)


@compiled
def _invert_row_orders(
    row_orders: Array, observed_counts: Floats, column_indices: Indices
) -> Array:
    """Return each row's rank, or -1 if it is missing. `row_orders` is [tile, rank, lane]."""
    ranks = np.full((len(column_indices), row_orders.shape[1]), -1, np.int32)
    for position, column_index in enumerate(column_indices):
        tile_index, lane = divmod(column_index, LANES)
        for rank in range(int(observed_counts[tile_index, lane])):
            ranks[position, row_orders[tile_index, rank, lane]] = rank
    return ranks


@compiled
def _sum_observed_rows(values: Floats, row_vectors: Floats) -> Floats:
    sums = np.empty((len(row_vectors), len(values), LANES))
    for tile_index in range(len(values)):
        for vector_index in range(len(row_vectors)):
            total = broadcast_scalar(0)
            for row in range(row_vectors.shape[1]):
                x = load(values, (tile_index, row))
                total += where(x == x, row_vectors[vector_index, row], 0)
            store(sums, (vector_index, tile_index), total)
    return sums
