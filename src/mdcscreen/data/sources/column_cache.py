"""A temporary file that holds a row-major matrix regrouped by spans of columns."""

import weakref
from collections.abc import Callable, Iterator
from itertools import pairwise
from tempfile import TemporaryFile, gettempdir
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Indices


class ColumnCache:
    """Reads a matrix once, on first use, where each span would otherwise read all of it.

    Parameters
    ----------
    iter_blocks
        Yields (first column, dense or CSC block) in row order. Each block begins and ends on one
        of `boundaries`.
    boundaries
        The span boundaries, from 0 to p.
    """

    def __init__(
        self, iter_blocks: Callable[[], Iterator[tuple[int, Any]]], boundaries: Indices
    ) -> None:
        self._iter_blocks = iter_blocks
        self._boundaries = boundaries
        self._lock = Lock()
        self._file: _CacheFile | None = None

    def read(self, start: int, stop: int) -> Any:
        """Return the columns from `start` up to `stop` in the blocks' format: dense or CSC."""
        with self._lock:
            if self._file is None or self._file.error:
                self._file = _CacheFile(self._iter_blocks(), self._boundaries)
            cache_file = self._file
        cache_file.fill()
        first_span = int(np.searchsorted(self._boundaries, start, side="right")) - 1
        stop_span = int(np.searchsorted(self._boundaries, stop))
        spans = [cache_file.read_span(index) for index in range(first_span, stop_span)]
        values = _concatenate(spans, axis=1)
        if stop - start == values.shape[1]:
            return values
        offset = self._boundaries[first_span]
        return values[:, start - offset : stop - offset]


class _ArrayRecord(NamedTuple):
    """The location and type of one array in the cache file."""

    offset: int
    shape: tuple[int, ...]
    dtype: Any


class _TileRecord(NamedTuple):
    """The intersection of a block and a span: one dense array, or the three arrays of CSC."""

    row_count: int
    arrays: list[_ArrayRecord]


class _CacheFile:
    """The temporary file, and the index of its tiles by span."""

    def __init__(self, blocks: Iterator[tuple[int, Any]], boundaries: Indices) -> None:
        self.error: BaseException | None = None
        self._blocks = blocks
        self._boundaries = boundaries
        self._tiles_by_span: list[list[_TileRecord]] = [[] for _ in boundaries[1:]]
        self._lock = Lock()
        self._file = TemporaryFile()  # noqa: SIM115 - closed when this object is collected
        weakref.finalize(self, self._file.close)

    def fill(self) -> None:
        """Write all remaining blocks. An error or interrupt in one thread stops all of them."""
        try:
            while self._write_next_block():
                pass
        except BaseException as error:
            self.error = error
            raise

    def read_span(self, span_index: int) -> Any:
        """Return all rows of one span."""
        with self._lock:
            tiles = [self._read_tile(record) for record in self._tiles_by_span[span_index]]
        return _concatenate(tiles, axis=0)

    def _write_next_block(self) -> bool:
        """Write one block, and return whether there was one."""
        with self._lock:
            if self.error:
                raise self.error
            try:
                first_column, block = next(self._blocks, (0, None))
                if block is not None:
                    self._write_tiles(first_column, block)
            except BaseException as error:
                # Set under the lock, or another thread would take the failed iterator as finished.
                self.error = error
                raise
            return block is not None

    def _write_tiles(self, first_column: int, block: Any) -> None:
        column_range = [first_column, first_column + block.shape[1]]
        first_span, stop_span = np.searchsorted(self._boundaries, column_range)
        block_boundaries = self._boundaries[first_span : stop_span + 1] - first_column
        for span_index, (start, stop) in enumerate(pairwise(block_boundaries), first_span):
            tile = block[:, start:stop]
            is_dense = isinstance(tile, np.ndarray)
            arrays = [tile] if is_dense else [tile.data, tile.indices, tile.indptr]
            record = _TileRecord(tile.shape[0], list(map(self._write_array, arrays)))
            self._tiles_by_span[span_index].append(record)

    def _write_array(self, array: Array) -> _ArrayRecord:
        offset = self._file.tell()
        array = np.ascontiguousarray(array)
        try:
            self._file.write(array.data)
        except OSError as error:
            raise InputError(
                f"the matrix is stored by rows and needs a temporary copy in {gettempdir()} "
                f"({error.strerror}); set TMPDIR to a directory with enough free space"
            ) from None
        return _ArrayRecord(offset, array.shape, array.dtype)

    def _read_array(self, record: _ArrayRecord) -> Array:
        array = np.empty(record.shape, record.dtype)
        self._file.seek(record.offset)
        self._file.readinto(array.data)
        return array

    def _read_tile(self, record: _TileRecord) -> Any:
        arrays = list(map(self._read_array, record.arrays))
        if len(arrays) == 1:
            return arrays[0]
        from scipy.sparse import csc_array

        data, indices, indptr = arrays
        return csc_array((data, indices, indptr), shape=(record.row_count, len(indptr) - 1))


def _concatenate(matrices: list[Any], axis: int) -> Any:
    if len(matrices) == 1:
        return matrices[0]
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices, axis)
    from scipy.sparse import hstack, vstack

    return (hstack if axis else vstack)(matrices, format="csc")
