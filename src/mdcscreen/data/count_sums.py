"""Sums over a matrix of counts, each in one pass in storage order. Missing values add nothing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.numerics.arrays import Array, Floats, Indices

# Most matrices that are not counts show it within this many values.
_PROBE_VALUE_COUNT = 64


class RowTotals(NamedTuple):
    """Each row's sum over the counted columns, and the largest value in any column."""

    totals: Floats
    max_value: float


def get_stored_values(chunk: Any) -> Array:
    """Return a dense chunk itself, or the stored entries of a sparse one."""
    values: Array = chunk if isinstance(chunk, np.ndarray) else chunk.data
    return values


def are_whole_numbers(values: Array) -> bool:
    """Return whether every value that is not NaN is an integer or infinite."""
    if values.dtype.kind != "f":
        return True
    parts = values.flat[:_PROBE_VALUE_COUNT], values
    return not any((np.floor(part) < part).any() for part in parts)


def compute_row_totals(
    source: Source, is_counted: Array, allow_fractions: bool = False
) -> RowTotals | None:
    """Sum each row over the `is_counted` columns.

    Returns None if any value is negative or infinite, or is a fraction without `allow_fractions`.
    """
    totals = np.zeros(source.shape[0])
    max_value = 0.0
    weights = is_counted.astype(np.float64)
    for rows, columns, chunk in _iterate_filled_chunks(source):
        values = get_stored_values(chunk)
        if not (allow_fractions or are_whole_numbers(values)) or values.min(initial=0) < 0:
            return None
        max_value = max(max_value, float(values.max(initial=0)))
        if max_value == np.inf:
            return None
        totals[rows] += chunk @ weights[columns]
    return RowTotals(totals, max_value) if np.isfinite(totals).all() else None


def compute_column_means(source: Source, size_factors: Floats) -> Floats:
    """Compute each column's mean of count / size factor over its non-missing rows, or else 0."""
    row_count, column_count = source.shape
    sums = np.zeros(column_count)
    observed_counts = np.full(column_count, float(row_count))
    for first_row, first_column, chunk in source.iter_chunks():
        rows, columns = _locate_chunk(first_row, first_column, chunk)
        filled_chunk = _fill_missing(chunk)
        sums[columns] += (1 / size_factors[rows]) @ filled_chunk
        if filled_chunk is not chunk:
            is_missing = _replace_stored_values(chunk, np.isnan(get_stored_values(chunk)))
            observed_counts[columns] -= np.ones(chunk.shape[0]) @ is_missing
    return np.asarray(sums / np.maximum(observed_counts, 1))


def sum_rows_by_group(source: Source, group_codes: Indices) -> Floats:
    """Sum the rows that share a code, from 0. A sum that includes a missing value is missing."""
    from scipy.sparse import csc_array

    row_count, column_count = source.shape
    membership = csc_array((np.ones(row_count), (group_codes, np.arange(row_count))))
    sums = np.zeros((membership.shape[0], column_count))
    for first_row, first_column, chunk in source.iter_chunks():
        rows, columns = _locate_chunk(first_row, first_column, chunk)
        sums[:, columns] += membership[:, rows] @ chunk
    return sums


def _iterate_filled_chunks(source: Source) -> Iterator[tuple[slice, slice, Any]]:
    for first_row, first_column, chunk in source.iter_chunks():
        yield *_locate_chunk(first_row, first_column, chunk), _fill_missing(chunk)


def _locate_chunk(first_row: int, first_column: int, chunk: Any) -> tuple[slice, slice]:
    row_count, column_count = chunk.shape
    return slice(first_row, first_row + row_count), slice(first_column, first_column + column_count)


def _fill_missing(chunk: Any) -> Any:
    """Return a copy of `chunk` with 0 for NaN, or `chunk` itself if it has no NaN."""
    values = get_stored_values(chunk)
    if not np.isnan(values.min(initial=0)):
        return chunk
    return _replace_stored_values(chunk, np.where(np.isnan(values), 0, values))


def _replace_stored_values(chunk: Any, values: Array) -> Any:
    if isinstance(chunk, np.ndarray):
        return values
    return type(chunk)((values, chunk.indices, chunk.indptr), shape=chunk.shape)
