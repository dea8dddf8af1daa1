"""Sparse matrices on disk, as the three arrays of CSC or CSR in an HDF5 or Zarr group."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, make_span_boundaries
from mdcscreen.data.sources.column_cache import ColumnCache
from mdcscreen.data.sources.disk import DiskSource, check_array_header, wrap_file_errors
from mdcscreen.data.sources.handles import get_file_name, make_opener
from mdcscreen.data.sources.sparse import split_row_ranges
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices

# The three sizes are heuristics that trade memory for the overhead per read.
SPAN_ENTRIES = 2**21  # stored entries per span
ROW_BLOCK_ENTRIES = 2**23  # stored entries per block of CSR rows that is converted to CSC
MAX_DENSE_SPAN_VALUES = 2**25  # Some methods, and covariates, convert a span to a dense array.


class CompressedSource(DiskSource):
    """The columns of the matrix in `group`, which is CSR if `is_csr` and otherwise CSC."""

    def __init__(self, group: Any, shape: tuple[int, int], is_csr: bool) -> None:
        super().__init__(get_file_name(group))
        check_array_header(shape, group["data"].dtype)
        self.shape = shape
        row_count, column_count = shape
        self._group = group
        self._is_csr = is_csr
        self._stored = _StoredCsrMatrix(group, shape if is_csr else (column_count, row_count))
        sparse_width = SPAN_ENTRIES * column_count // max(self._stored.entry_count, 1)
        span_width = min(sparse_width, MAX_DENSE_SPAN_VALUES // row_count)
        self._boundaries = make_span_boundaries(column_count, max(span_width, 1))
        self._cache = ColumnCache(partial(_iter_csc_blocks, self._stored), self._boundaries)

    def get_span_boundaries(self) -> Indices:
        return self._boundaries

    def read_span(self, start: int, stop: int) -> Any:
        if self._is_csr:
            return self._cache.read(start, stop)
        return self._stored.read(start, stop).T

    def iter_chunks(self) -> Iterator[tuple[int, int, Any]]:
        with wrap_file_errors(self.path):
            for start, stop in split_row_ranges(self._stored.indptr, SPAN_ENTRIES):
                block = self._stored.read(start, stop)
                yield (start, 0, block) if self._is_csr else (0, start, block.T)

    def take(self, column_indices: Indices) -> Floats:
        if self._is_csr:
            return super().take(column_indices)
        values = np.empty((self.shape[0], len(column_indices)))
        for output_index, column_index in enumerate(column_indices.tolist()):
            values[:, output_index] = self.read(column_index, column_index + 1).toarray()[:, 0]
        return values

    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        return _open_source, (make_opener(self._group), self.shape, self._is_csr)


def _open_source(open_group: Callable[[], Any], shape: tuple[int, int], is_csr: bool) -> Source:
    return CompressedSource(open_group(), shape, is_csr)


class _StoredCsrMatrix:
    """The stored arrays as a CSR matrix of `shape`. For CSC storage this is the transpose."""

    def __init__(self, group: Any, shape: tuple[int, int]) -> None:
        row_count, self.column_count = shape
        self.data = group["data"]
        self.indices = group["indices"]
        if group["indptr"].shape != (row_count + 1,):
            raise InputError("the sparse matrix does not have the shape that it declares")
        self.indptr = group["indptr"][:].astype(np.int64)
        self.entry_count = int(self.indptr[-1])
        stored_count = min(self.data.shape[0], self.indices.shape[0])
        if self.indptr[0] or self.entry_count > stored_count or np.any(np.diff(self.indptr) < 0):
            raise InputError("the sparse matrix is damaged: its indptr does not match its data")

    def read(self, start: int, stop: int) -> Any:
        """Return the rows from `start` up to `stop` as a CSR array."""
        from scipy.sparse import csr_array

        entries = slice(int(self.indptr[start]), int(self.indptr[stop]))
        indptr = self.indptr[start : stop + 1] - entries.start
        fits_int32 = max(indptr[-1], self.column_count) <= np.iinfo(np.int32).max
        indptr = indptr.astype(np.int32 if fits_int32 else np.int64)
        shape = (stop - start, self.column_count)
        block = csr_array((self.data[entries], self.indices[entries], indptr), shape=shape)
        block.check_format()  # SciPy's compiled loops do not check the indices.
        return block


def _iter_csc_blocks(matrix: _StoredCsrMatrix) -> Iterator[tuple[int, Any]]:
    for start, stop in split_row_ranges(matrix.indptr, ROW_BLOCK_ENTRIES):
        yield 0, matrix.read(start, stop).tocsc()
