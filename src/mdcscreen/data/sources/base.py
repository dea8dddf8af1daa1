"""The interface of every column store. A span is a contiguous range of columns with all rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import BLOCK_VALUES, Floats, Genotypes, Indices, compute_block_width

# A matrix of less than this many blocks gets narrower spans, so that several threads can share it.
_MIN_SPAN_COUNT = 4


class Source(ABC):
    """An n-by-p numeric matrix that any thread can read one span at a time.

    Attributes
    ----------
    shape
        The numbers of rows and of columns.
    is_io_bound
        Whether `read` blocks on I/O, so that an extra reader thread helps.
    is_lazy
        Whether `read` returns Dask arrays.
    has_mergeable_spans
        Whether the columns are in memory, so that several spans can be read as one.
    """

    shape: tuple[int, int]
    is_io_bound = False
    is_lazy = False
    has_mergeable_spans = False

    @abstractmethod
    def read(self, start: int, stop: int) -> Any:
        """Return the columns from `start` up to `stop`, which the caller must not modify.

        The result is a real array of any layout with NaN or a mask for missing values, `Genotypes`,
        `PackedGenotypes` or a SciPy CSC array.
        """

    def get_span_boundaries(self) -> Indices:
        """Return the ascending boundaries, from 0 to p, of the spans that are cheapest to read."""
        row_count, column_count = self.shape
        value_count = min(
            max(row_count * column_count, BLOCK_VALUES) // _MIN_SPAN_COUNT, BLOCK_VALUES
        )
        return make_span_boundaries(column_count, compute_block_width(row_count, value_count))

    def iter_chunks(self) -> Iterator[tuple[int, int, Any]]:
        """Yield the whole matrix in its storage order, as (first row, first column, values).

        The values are a NumPy array or a SciPy sparse array.
        """
        for start, stop in pairwise(self.get_span_boundaries().tolist()):
            span = self.read(start, stop)
            yield 0, start, span if hasattr(span, "nnz") else to_dense(span)

    def take(self, column_indices: Indices) -> Floats:
        """Return a float64 copy of the columns at `column_indices`, reading no span twice."""
        values = np.empty((self.shape[0], len(column_indices)))
        for start, stop in pairwise(self.get_span_boundaries()):
            output_indices = np.flatnonzero((column_indices >= start) & (column_indices < stop))
            if len(output_indices):
                requested_columns = column_indices[output_indices]
                first_column = int(requested_columns.min())
                span = self.read(first_column, int(requested_columns.max()) + 1)
                values[:, output_indices] = to_dense(span[:, requested_columns - first_column])
        return values


class TransformedSource(Source):
    """A source with the shape and the spans of `base`, whose values `read` changes."""

    def __init__(self, base: Source) -> None:
        self.shape = base.shape
        self.is_io_bound = base.is_io_bound
        self._base = base

    def get_span_boundaries(self) -> Indices:
        return self._base.get_span_boundaries()


def make_span_boundaries(column_count: int, width: int) -> Indices:
    """Return the boundaries of spans of `width` columns. The last span may be narrower."""
    return np.append(np.arange(0, column_count, width), column_count)


def to_dense(span: Any) -> Any:
    """Convert any result of `Source.read` to a NumPy array with NaN for missing values."""
    if hasattr(span, "compute"):
        span = span.compute()
    if isinstance(span, Genotypes):
        allele_counts = span.view(np.ndarray)
        return np.where(allele_counts == Genotypes.MISSING, np.float32("nan"), allele_counts)
    if hasattr(span, "mask"):
        return np.ma.filled(span.astype(np.float64), np.nan)
    return np.asarray(span) if isinstance(span, np.ndarray) else span.toarray()
