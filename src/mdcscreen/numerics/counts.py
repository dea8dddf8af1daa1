"""Sparse count columns as one run per integer, which is faster when there are many row vectors."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices, compute_block_width
from mdcscreen.numerics.block import Block, SparseBlock
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import load, prefetch, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.numerics.tiles import to_tiles

# Every column of a block pays for a run per count up to the block's largest, so columns are grouped
# by these limits. The first exceeds the rank of any kernel's low-rank approximation, which
# therefore does not depend on the other columns of the block.
_RUN_COUNT_LIMITS = (32, 256)
# Heuristics: a column with fewer stored values is faster to sort, unless it has so many rows that
# copying the row vectors for each sorted block dominates.
_MIN_STORED_VALUES_PER_RUN = 8
_MIN_ROWS_TO_ALWAYS_COUNT = 2**13
_TYPICAL_VECTOR_COUNT = 16  # sets the width of a block
_PREFETCH_DISTANCE = 64  # stored values; heuristic: enough work to cover the memory latency

# The results of `_get_transposed_vectors`, keyed by the `id` of live row vectors.
_transposed_cache: dict[int, tuple[Floats, Floats]] = {}


def group_count_columns(matrix: Any) -> Iterator[Indices]:
    """Yield the indices of each `CountBlock` of a CSC `matrix`: the columns for which it pays."""
    min_counts, max_counts = _find_count_ranges(matrix)
    is_remaining = min_counts >= 0
    is_tall = matrix.shape[0] >= _MIN_ROWS_TO_ALWAYS_COUNT
    for run_count in _RUN_COUNT_LIMITS:
        is_long = np.diff(matrix.indptr) >= _MIN_STORED_VALUES_PER_RUN * run_count
        indices = np.flatnonzero(is_remaining & (max_counts < run_count) & (is_long | is_tall))
        is_remaining[indices] = False
        width = compute_block_width(_TYPICAL_VECTOR_COUNT * run_count)
        for start in range(0, len(indices), width):
            yield indices[start : start + width]


def _find_count_ranges(matrix: Any) -> Floats:
    """Return the minimum and maximum of each column. The minimum is -1 unless it holds counts."""
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    values = matrix.data.astype(dtype, copy=False)
    return _scan_counts(matrix.indptr, values, matrix.shape[0])


@compiled
def _scan_counts(indptr: Array, values: Array, row_count: int) -> Floats:
    ranges = np.empty((2, len(indptr) - 1))
    for column_index in range(len(indptr) - 1):
        stored_values = values[indptr[column_index] : indptr[column_index + 1]]
        min_value = np.inf if len(stored_values) == row_count else 0.0
        max_value = 0.0
        for value in stored_values:
            if not 0 <= value == np.floor(value):
                min_value = -1.0
                break
            min_value = min(min_value, value)
            max_value = max(max_value, value)
        ranges[0, column_index] = min_value
        ranges[1, column_index] = max_value
    return ranges


class CountBlock(SparseBlock):
    """Sparse columns of small counts, which need no sort. `tiles` holds only their ranges."""

    def __init__(self, matrix: Any) -> None:
        Block.__init__(self, to_tiles(_find_count_ranges(matrix)), matrix.shape[1])
        self.matrix = matrix
        self.row_count = matrix.shape[0]
        self.observed_counts = np.full_like(self.observed_counts, self.row_count)
        self._stored_counts = matrix.data.astype(np.uint8)

    def take(self, column_indices: Indices) -> CountBlock:
        return CountBlock(self.matrix[:, column_indices])

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        levels = np.arange(max(self.max_values.max() + 1, _RUN_COUNT_LIMITS[0]))
        by_column = _sum_by_count(self.matrix, self._stored_counts, len(levels), row_vectors)
        sums = by_column.reshape(-1, LANES, *by_column.shape[1:]).transpose(3, 0, 2, 1).copy()
        sizes = sums[-1]
        # An empty run repeats the previous value, so that it does not split a spacing.
        values = np.maximum.accumulate(levels[:, None] * (sizes > 0), axis=1)
        values = np.maximum(values, self.min_values[:, None])
        return Runs.from_levels(values * self.scale[:, None], sizes, sums[:-1])

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        return np.ascontiguousarray(self.matrix[:, column_indices].T.toarray(), np.int32)


def _sum_by_count(matrix: Any, counts: Array, level_count: int, row_vectors: Floats) -> Floats:
    """Sum `row_vectors` and a vector of ones over the rows with each count in a CSC `matrix`.

    `counts` is `matrix.data` as integers. Returns shape [column, count, vector], with the columns
    padded to whole tiles.
    """
    transposed, totals = _get_transposed_vectors(row_vectors)
    shape = (-(-matrix.shape[1] // LANES) * LANES, level_count, transposed.shape[1])
    sums = allocate_pooled_array(shape, np.float64)
    sums[:] = 0
    _accumulate_stored_rows(matrix.indptr, matrix.indices, counts, transposed, sums)
    sums = sums[:, :, : len(totals)]
    sums[:, 0] = totals - sums[:, 1:].sum(axis=1)
    return sums


def _get_transposed_vectors(row_vectors: Floats) -> tuple[Floats, Floats]:
    """Return `row_vectors.T` padded with ones to whole lanes, and the sums up to the first padding.

    Transposing costs more than scoring a block, so the result is cached while `row_vectors` lives.
    """
    if (key := id(row_vectors)) not in _transposed_cache:
        vector_count, row_count = row_vectors.shape
        shape = (row_count, (vector_count // LANES + 1) * LANES)
        transposed = allocate_pooled_array(shape, np.float64)
        transposed[:, :vector_count] = row_vectors.T
        transposed[:, vector_count:] = 1
        _transposed_cache[key] = transposed, np.append(row_vectors.sum(axis=1), row_count)
        weakref.finalize(row_vectors, _transposed_cache.pop, key, None)
    return _transposed_cache[key]


@compiled
def _accumulate_stored_rows(
    indptr: Array, row_indices: Array, counts: Array, transposed: Floats, sums: Floats
) -> None:
    for padded_index in range(len(sums)):
        column_index = min(padded_index, len(indptr) - 2)
        for position in range(indptr[column_index], indptr[column_index + 1]):
            row = row_indices[position]
            prefetch_row = row_indices[min(position + _PREFETCH_DISTANCE, len(row_indices) - 1)]
            count = counts[position]
            for first_vector in range(0, transposed.shape[1], LANES):
                prefetch(transposed, (prefetch_row, first_vector))
                index = (padded_index, count, first_vector)
                store(sums, index, load(sums, index) + load(transposed, (row, first_vector)))
