"""Copies of the columns that a result needs, so that it never reads X after `screen` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.concatenated import ConcatenatedSource
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.genotypes import PackedGenotypes

# Heuristics. `Source.take` reads scattered columns fastest, but on one thread and as float64. It is
# used for at most this many values, or for at most a fraction of X up to a larger limit.
MIN_DENSE_VALUE_LIMIT = 2**20
MAX_DENSE_VALUE_LIMIT = 2**23
MAX_DENSE_FRACTION = 1 / 16
# Fitting a column takes far longer than copying it, so a copy is preferred up to a large size.
MAX_COPY_BYTES = 2**31
# Threads copy a row-major array in groups of rows of about this many values.
VALUES_PER_TASK = 2**18


class ColumnCopy:
    """Columns of X, addressed by their indices in X.

    `blocks` pairs column indices with those columns' values, in any format of `Source.read`.
    """

    def __init__(self, blocks: Sequence[tuple[Indices, Any]]) -> None:
        self._source = ConcatenatedSource([ArraySource(values) for _, values in blocks])
        self._column_indices = np.concatenate([indices for indices, _ in blocks])

    def take(self, column_indices: Indices) -> Floats:
        """Return the columns at `column_indices` as an n-by-k matrix of floats."""
        order = np.argsort(self._column_indices)
        positions = order[np.searchsorted(self._column_indices, column_indices, sorter=order)]
        return self._source.take(positions)


def copy_columns(
    source: Source, top_indices: Indices, other_indices: Indices, n_jobs: int | None
) -> tuple[Floats, ColumnCopy | None]:
    """Copy the top columns as floats, and the other columns if they fit in `MAX_COPY_BYTES`.

    Parameters
    ----------
    source
        The columns of X.
    top_indices
        The few columns that plots need, in any order.
    other_indices
        The other columns that the result's table needs, in ascending order.
    n_jobs
        The number of threads that make a large copy.

    Returns
    -------
    The n-by-k values of the top columns, and a copy of all the columns or None.
    """
    row_count, column_count = source.shape
    dense_limit = row_count * column_count * MAX_DENSE_FRACTION
    dense_limit = min(max(dense_limit, MIN_DENSE_VALUE_LIMIT), MAX_DENSE_VALUE_LIMIT)
    if row_count * len(other_indices) <= dense_limit:
        values = source.take(np.concatenate([top_indices, other_indices]))
        top_values = np.ascontiguousarray(values[:, : len(top_indices)])
        other_values = values[:, len(top_indices) :]
        return top_values, ColumnCopy([(top_indices, top_values), (other_indices, other_values)])

    top_values = source.take(top_indices)
    is_plain_array = isinstance(source, ArraySource) and type(source.array) in (
        np.ndarray,
        np.memmap,
    )
    if is_plain_array and (array := source.read(0, column_count)).flags.c_contiguous:
        blocks = _copy_by_rows(array, other_indices, n_jobs)
    else:
        blocks = _copy_by_spans(source, other_indices, n_jobs)
    return top_values, None if blocks is None else ColumnCopy([(top_indices, top_values), *blocks])


def _copy_by_rows(
    array: Array, column_indices: Indices, n_jobs: int | None
) -> list[tuple[Indices, Any]] | None:
    """Copy columns of a row-major array in memory order, which is much faster than by spans."""
    if len(array) * len(column_indices) * array.itemsize > MAX_COPY_BYTES:
        return None
    values = np.empty((len(array), len(column_indices)), array.dtype)
    row_step = VALUES_PER_TASK // len(column_indices) + 1

    def copy_rows(first_row: int) -> None:
        rows = slice(first_row, first_row + row_step)
        array[rows].take(column_indices, axis=1, out=values[rows], mode="clip")  # unbuffered

    map_in_threads(copy_rows, range(0, len(array), row_step), n_jobs=n_jobs, progress=False)
    return [(column_indices, values)]


def _copy_by_spans(
    source: Source, column_indices: Indices, n_jobs: int | None
) -> list[tuple[Indices, Any]] | None:
    """Copy columns in the source's own format. The first span predicts the size of the copy."""

    def copy_span(indices: Indices) -> Any:
        start = int(indices[0])
        block = source.read(start, int(indices[-1]) + 1)[:, indices - start]
        return block.compute().copy() if source.is_lazy else block

    split_points = np.searchsorted(column_indices, source.get_span_boundaries())
    span_indices = [indices for indices in np.split(column_indices, split_points) if len(indices)]
    first_block = copy_span(span_indices[0])
    bytes_per_column = _count_bytes(first_block) / len(span_indices[0])
    if bytes_per_column * len(column_indices) > MAX_COPY_BYTES:
        return None
    later_blocks = map_in_threads(copy_span, span_indices[1:], n_jobs=n_jobs, progress=False)
    return list(zip(span_indices, [first_block, *later_blocks], strict=True))


def _count_bytes(block: Any) -> int:
    """Count the bytes of a block in any format of `Source.read`."""
    if isinstance(block, np.ndarray):
        return block.nbytes
    if isinstance(block, PackedGenotypes):
        return block.packed.nbytes
    return int(block.data.nbytes + block.indices.nbytes)
