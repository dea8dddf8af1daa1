"""Dense arrays on disk: memory maps, Zarr arrays and HDF5 data sets."""

import mmap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from threading import Semaphore
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, make_span_boundaries
from mdcscreen.data.sources.column_cache import ColumnCache
from mdcscreen.data.sources.disk import (
    DiskSource,
    check_array_header,
    compute_span_width,
    get_memory_size,
    wrap_file_errors,
)
from mdcscreen.data.sources.handles import find_base_memmap, get_file_name, make_opener
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices

# A span narrower than a chunk decodes that chunk again, so spans grow to the chunk width up to this
# size. Wider chunks go through a `ColumnCache`. A heuristic: it trades memory for decoding time.
MAX_SPAN_BYTES = 2**28
# The size of the blocks that fill a `ColumnCache`. Larger blocks mean fewer seeks when it is read.
BLOCK_BYTES = 2**26
# The assumed size of the operating system's read-ahead in each row of a row-major file.
READ_AHEAD_BYTES = 2**19
# A memory map's spans are views, so they can be this much wider. Longer row segments read faster.
_MEMMAP_WIDTH_FACTOR = 4


class ChunkedSource(DiskSource):
    """The columns of an array with NumPy's slicing, or its rows if `transposed`."""

    def __init__(self, array: Any, transposed: bool = False) -> None:
        super().__init__(get_file_name(array))
        check_array_header(array.shape, array.dtype)
        self._stored = _StoredArray(array, transposed)
        self.shape = self._stored.shape
        row_count, column_count = self.shape
        chunk_height, chunk_width = self._stored.get_chunk_shape()
        column_bytes = row_count * array.dtype.itemsize
        min_span_bytes = chunk_width * column_bytes
        span_width = compute_span_width(column_bytes)
        self._cache = None
        if min_span_bytes > MAX_SPAN_BYTES:
            self._boundaries = np.union1d(
                make_span_boundaries(column_count, span_width),
                make_span_boundaries(column_count, chunk_width),
            )
            iter_blocks = partial(self._stored.iter_blocks, chunk_height, chunk_width)
            self._cache = ColumnCache(iter_blocks, self._boundaries)
        elif find_base_memmap(array) is not None:
            span_width = compute_span_width(column_bytes // _MEMMAP_WIDTH_FACTOR + 1)
            self._boundaries = make_span_boundaries(column_count, span_width)
        else:
            chunks_per_span = max(span_width // chunk_width, 1)
            self._boundaries = make_span_boundaries(column_count, chunks_per_span * chunk_width)
        # To limit memory, very large spans are decoded one at a time and get no reader thread.
        max_concurrent_reads = MAX_SPAN_BYTES // 2 // min_span_bytes
        self._read_semaphore = Semaphore(max(max_concurrent_reads, 1))
        self.is_io_bound = max_concurrent_reads > 0 or self._cache is not None

    def get_span_boundaries(self) -> Indices:
        return self._boundaries

    def read_span(self, start: int, stop: int) -> Any:
        if self._cache:
            return self._cache.read(start, stop)
        with self._read_semaphore:
            return self._stored.read(slice(None), slice(start, stop))

    def take(self, column_indices: Indices) -> Floats:
        if self._cache or not len(column_indices):
            return super().take(column_indices)
        unique_indices, inverse = np.unique(column_indices, return_inverse=True)
        with wrap_file_errors(self.path):
            return self._stored.read(slice(None), unique_indices)[:, inverse].astype(np.float64)

    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        return _open_source, (make_opener(self._stored.array), self._stored.transposed)


def _open_source(open_array: Callable[[], Any], transposed: bool) -> Source:
    return ChunkedSource(open_array(), transposed)


class _StoredArray:
    """A stored array presented with samples in rows, whichever orientation it was saved in."""

    def __init__(self, array: Any, transposed: bool) -> None:
        self.array = array
        self.transposed = transposed
        self.shape = self._convert_axis_order(array.shape)

    def _convert_axis_order(self, pair: Any) -> tuple[Any, Any]:
        """Convert a pair of per-axis values between the stored and the presented orientation."""
        return (pair[1], pair[0]) if self.transposed else (pair[0], pair[1])

    def get_chunk_shape(self) -> tuple[int, int]:
        """Return the shape of the smallest block that can be read without reading its neighbors."""
        row_count, column_count = self.shape
        if chunks := getattr(self.array, "chunks", None):
            chunk_height, chunk_width = self._convert_axis_order(chunks)
            return min(chunk_height, row_count), min(chunk_width, column_count)
        # A contiguous HDF5 data set has no `strides`, and is row-major.
        row_stride, column_stride = self._convert_axis_order(
            np.abs(getattr(self.array, "strides", (2, 1)))
        )
        is_column_major = row_stride <= column_stride
        # Columns of a row-major file are cheap if the page cache holds every row's read-ahead.
        read_ahead_bytes = min(column_count * self.array.dtype.itemsize, READ_AHEAD_BYTES)
        fits_page_cache = row_count * read_ahead_bytes < get_memory_size() // 2
        return (row_count, 1) if is_column_major or fits_page_cache else (1, column_count)

    def iter_blocks(self, chunk_height: int, chunk_width: int) -> Iterator[tuple[int, Array]]:
        """Yield the whole array as (first column, vertical stack of chunks), in row order."""
        row_count, column_count = self.shape
        chunk_bytes = chunk_height * chunk_width * self.array.dtype.itemsize
        block_height = chunk_height * max(BLOCK_BYTES // chunk_bytes, 1)
        for first_row in range(0, row_count, block_height):
            rows = slice(first_row, first_row + block_height)
            for start, stop in pairwise(make_span_boundaries(column_count, chunk_width).tolist()):
                yield start, self.read(rows, slice(start, stop))

    def read(self, rows: slice, columns: slice | Indices) -> Array:
        """Return the values in `rows` and `columns`."""
        memmap = find_base_memmap(self.array)
        # Accessing a mapped page beyond the end of the file would raise SIGBUS.
        if memmap is not None and memmap.base.size() < memmap.offset + memmap.nbytes:
            raise InputError("the file was truncated while it was being read")
        values = np.asarray(self.array[self._convert_axis_order((rows, columns))])
        if memmap is not None:
            _load_pages(values)
        return values.T if self.transposed else values


def _load_pages(view: Array) -> None:
    """Read one value of each memory page, so that page faults occur here and not in a kernel."""
    row_step, column_step = (
        max(mmap.PAGESIZE // max(abs(stride), 1), 1) for stride in view.strides
    )
    view[::row_step, ::column_step].copy()
