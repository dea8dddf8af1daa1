"""Runs of CSC columns: one run per stored value, and one run for all the implicit zeros."""

from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, where
from mdcscreen.numerics.sorting import Int32Array, SortedTiles


@compiled
def pad_stored_values(indptr: Array, data: Array) -> Floats:
    """Return a matrix whose columns hold one zero, then the stored values, then NaN padding."""
    column_count = len(indptr) - 1
    max_stored_count = 0
    for column_index in range(column_count):
        max_stored_count = max(max_stored_count, indptr[column_index + 1] - indptr[column_index])
    padded = np.empty((column_count, max_stored_count + 1))
    for column_index in range(column_count):
        stored = data[indptr[column_index] : indptr[column_index + 1]]
        column = padded[column_index]
        column[0] = 0
        for position in range(len(stored)):
            column[position + 1] = stored[position]
        column[len(stored) + 1 :] = np.nan
    return padded.T


def build_sparse_runs(matrix: Any, sorted_stored: SortedTiles) -> Runs:
    """Build the runs of a CSC `matrix` from its sorted `pad_stored_values`, with empty `sums`."""
    row_count = matrix.shape[0]
    sizes, sum_indices = _locate_runs(matrix.indptr, matrix.indices, sorted_stored, row_count)
    observed_counts = np.full_like(sorted_stored.observed_counts, row_count)
    return Runs(sorted_stored.values, sizes, sum_indices, np.empty((0, 0)), observed_counts)


def compute_sparse_sums(matrix: Any, row_vectors: Floats) -> Floats:
    """Compute `Runs.sums` for a CSC `matrix` with n rows.

    Sum indices below n are the rows themselves. Index n is zero, for padding runs. Index n + 1 + j
    is the sum over the implicit zeros of column j.
    """
    vector_count, row_count = row_vectors.shape
    padded_column_count = -(-matrix.shape[1] // LANES) * LANES
    sums = allocate_pooled_array((vector_count, row_count + 1 + padded_column_count), np.float64)
    sums[:, :row_count] = row_vectors
    sums[:, row_count] = 0
    _sum_zero_runs(matrix.indptr, matrix.indices, row_vectors.sum(axis=1), sums, row_count)
    return sums


@compiled
def _sum_zero_runs(
    indptr: Array, row_indices: Array, totals: Floats, sums: Floats, row_count: int
) -> None:
    for vector_index in range(len(sums)):
        for padded_index in range(sums.shape[1] - row_count - 1):
            column_index = min(padded_index, len(indptr) - 2)
            stored_sum = 0.0
            for position in range(indptr[column_index], indptr[column_index + 1]):
                # Unsigned indices skip Numba's wraparound of negative ones.
                stored_sum += sums[vector_index, np.uintp(row_indices[np.uintp(position)])]
            sums[vector_index, row_count + 1 + padded_index] = totals[vector_index] - stored_sum


@compiled
def _locate_runs(
    indptr: Array, row_indices: Array, sorted_stored: SortedTiles, row_count: int
) -> tuple[Floats, Int32Array]:
    """Return `Runs.sizes` and `Runs.sum_indices`, for the layout of `compute_sparse_sums`."""
    tile_count, run_count, _ = sorted_stored.row_indices.shape
    sizes = allocate_tiles(tile_count, run_count)
    sum_indices = np.empty_like(sorted_stored.row_indices)
    unsorted_indices = allocate_tiles(1, run_count)[0]
    for tile_index in range(tile_count):
        for lane in range(LANES):
            padded_index = tile_index * LANES + lane
            column_index = min(padded_index, len(indptr) - 2)
            stored_rows = row_indices[indptr[column_index] : indptr[column_index + 1]]
            unsorted_indices[0, lane] = row_count + 1 + padded_index
            unsorted_indices[len(stored_rows) + 1 :, lane] = row_count
            for position in range(len(stored_rows)):
                unsorted_indices[position + 1, lane] = stored_rows[position]
        zero_count = row_count + 1 - load(sorted_stored.observed_counts, tile_index)
        for run_index in range(run_count):
            sum_index = gather(unsorted_indices, sorted_stored.row_indices, (tile_index, run_index))
            size = where(sum_index < row_count, 1, where(sum_index > row_count, zero_count, 0))
            store(sum_indices, (tile_index, run_index), sum_index)
            store(sizes, (tile_index, run_index), size)
    return sizes, sum_indices
