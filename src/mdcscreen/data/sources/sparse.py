"""SciPy sparse matrices. The arrays `data`, `indices` and `indptr` have SciPy's meanings."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, make_span_boundaries
from mdcscreen.data.sources.disk import get_memory_size
from mdcscreen.numerics.arrays import BLOCK_VALUES, Array, Floats, Indices, compute_block_width
from mdcscreen.numerics.simd.access import prefetch
from mdcscreen.numerics.simd.jit import compiled

# A CSR matrix is copied as CSC if the copy takes at most this fraction of the machine's memory.
# A heuristic: the original takes as much again, and half is left for the rest of the program.
_MAX_COPY_MEMORY_FRACTION = 0.25
# The fixed cost of a column, in stored entries. It bounds the width of a nearly empty span.
_COLUMN_OVERHEAD_ENTRIES = 16
# Reading a span of a CSR matrix visits every row, which pays only for several entries in each.
_MIN_SPAN_ENTRIES_PER_ROW = 24
# The transposition prefetches this many cache lines of the row that it reaches this much later.
_PREFETCH_LINE_COUNT = 3
_PREFETCH_ROW_DISTANCE = 12
_ENTRIES_PER_CACHE_LINE = 16  # of 4 bytes each


def create_sparse_source(matrix: Any) -> Source:
    """Wrap `matrix` as CSC, which copies any other format.

    A CSR matrix with sorted indices that is too large to copy is read in place instead.
    """
    if matrix.format == "csr":
        copy_bytes = matrix.data.nbytes + matrix.indices.nbytes
        copy_fits = copy_bytes <= _MAX_COPY_MEMORY_FRACTION * get_memory_size()
        if not copy_fits and matrix.has_sorted_indices:
            return _CsrSource(matrix)
    return _CscSource(matrix.tocsc())


def split_row_ranges(indptr: Array, entry_count: int) -> Iterator[tuple[int, int]]:
    """Split the rows of a CSR matrix into (start, stop) ranges of about `entry_count` entries."""
    boundaries = np.searchsorted(indptr, np.arange(0, indptr[-1], entry_count))
    return pairwise(np.union1d(boundaries, [0, len(indptr) - 1]).tolist())


def _compute_span_width(matrix: Any, entry_count: int) -> int:
    """Return the number of columns that contain about `entry_count` stored entries."""
    entries_per_column = matrix.nnz // max(matrix.shape[1], 1)
    return compute_block_width(entries_per_column + _COLUMN_OVERHEAD_ENTRIES, entry_count)


def _create_csc_array(data: Array, indices: Array, indptr: Array, row_count: int) -> Any:
    from scipy.sparse import csc_array

    return csc_array((data, indices, indptr), shape=(row_count, len(indptr) - 1))


def _slice_major_axis(matrix: Any, start: int, stop: int) -> tuple[Array, Array, Array]:
    """Return (data, indices, indptr) of a range of CSC columns or CSR rows, without a copy."""
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return matrix.data[entries], matrix.indices[entries], indptr - indptr[0]


class _CscSource(Source):
    """The columns of a CSC matrix, as views of it."""

    has_mergeable_spans = True

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.shape = matrix.shape

    def read(self, start: int, stop: int) -> Any:
        return _create_csc_array(*_slice_major_axis(self._matrix, start, stop), self.shape[0])

    def get_span_boundaries(self) -> Indices:
        return make_span_boundaries(self.shape[1], _compute_span_width(self._matrix, BLOCK_VALUES))

    def take(self, column_indices: Indices) -> Floats:
        return np.asarray(self._matrix[:, column_indices].toarray(), dtype=np.float64)


class _CsrSource(Source):
    """The columns of a CSR matrix with sorted indices, converted to CSC one span at a time."""

    has_mergeable_spans = True

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.shape = matrix.shape
        entry_count = max(BLOCK_VALUES, _MIN_SPAN_ENTRIES_PER_ROW * self.shape[0])
        self._span_width = _compute_span_width(matrix, entry_count)
        self._offsets = _find_span_offsets(
            matrix.indices, matrix.indptr, self.get_span_boundaries()
        )

    def read(self, start: int, stop: int) -> Any:
        start_offsets = self._offsets[start // self._span_width]
        stop_offsets = self._offsets[-(-stop // self._span_width)]
        arrays = _transpose_span(
            self._matrix.data, self._matrix.indices, start_offsets, stop_offsets, start, stop
        )
        return _create_csc_array(*arrays, self.shape[0])

    def get_span_boundaries(self) -> Indices:
        return make_span_boundaries(self.shape[1], self._span_width)

    def iter_chunks(self) -> Iterator[tuple[int, int, Any]]:
        for start, stop in split_row_ranges(self._matrix.indptr, BLOCK_VALUES):
            arrays = _slice_major_axis(self._matrix, start, stop)
            yield start, 0, _create_csc_array(*arrays, self.shape[1]).T


@compiled
def _find_span_offsets(indices: Array, indptr: Array, boundaries: Indices) -> Array:
    """Return offsets[b, i], the first entry of CSR row i in a column of at least boundaries[b]."""
    row_count = len(indptr) - 1
    offsets = np.empty((len(boundaries), row_count), indptr.dtype)
    for row_index in range(row_count):
        row_columns = indices[indptr[row_index] : indptr[row_index + 1]]
        for boundary_index in range(len(boundaries)):
            boundary = boundaries[boundary_index]
            # A branchless binary search.
            lower = 0
            size = len(row_columns)
            while size > 1:
                half = size >> 1
                lower = lower + half * (row_columns[np.uintp(lower + half)] < boundary)
                size = size - half
            is_below = size == 1 and row_columns[lower] < boundary
            offsets[boundary_index, row_index] = indptr[row_index] + lower + is_below
    return offsets


@compiled
def _transpose_span(
    data: Array, indices: Array, start_offsets: Array, stop_offsets: Array, start: int, stop: int
) -> tuple[Array, Array, Array]:
    """Convert the CSR columns from `start` up to `stop` to CSC, by a counting sort.

    Parameters
    ----------
    data, indices
        The arrays of the whole CSR matrix.
    start_offsets, stop_offsets
        Shape (n,). For each row, a range of entries that includes those of the requested columns.

    Returns
    -------
    data, indices, indptr
        The arrays of the CSC span.
    """
    row_count = len(start_offsets)
    width = np.uintp(stop - start)
    # Column j is counted at j + 2. After the cumulative sum, entry j + 1 is its write cursor, and
    # once the column is written, that is the start of column j + 1.
    indptr = np.zeros(stop - start + 2, start_offsets.dtype)
    for row_index in range(row_count):
        prefetch_offset = start_offsets[min(row_index + _PREFETCH_ROW_DISTANCE, row_count - 1)]
        for line in range(_PREFETCH_LINE_COUNT):
            prefetch(indices, prefetch_offset + _ENTRIES_PER_CACHE_LINE * line)
        for column_index in indices[start_offsets[row_index] : stop_offsets[row_index]]:
            if np.uintp(column_index - start) < width:
                indptr[np.uintp(column_index - start + 2)] += 1
    for index in range(2, len(indptr)):
        indptr[index] += indptr[index - 1]

    span_data = np.empty(indptr[-1], data.dtype)
    span_indices = np.empty(indptr[-1], indices.dtype)
    cursors = indptr[1:]
    for row_index in range(row_count):
        prefetch_offset = start_offsets[min(row_index + _PREFETCH_ROW_DISTANCE, row_count - 1)]
        for line in range(_PREFETCH_LINE_COUNT):
            prefetch(data, prefetch_offset + _ENTRIES_PER_CACHE_LINE * line)
            prefetch(indices, prefetch_offset + _ENTRIES_PER_CACHE_LINE * line)
        for entry in range(np.uintp(start_offsets[row_index]), np.uintp(stop_offsets[row_index])):
            span_column = np.uintp(indices[entry] - start)
            if span_column < width:
                cursor = np.uintp(cursors[span_column])
                span_data[cursor] = data[entry]
                span_indices[cursor] = row_index
                cursors[span_column] += 1
    return span_data, span_indices, indptr[:-1]
