"""Telling counts from other whole numbers, and bulk samples from single cells."""

from typing import Any

import numpy as np

from mdcscreen.data.count_sums import (
    RowTotals,
    are_whole_numbers,
    compute_column_means,
    compute_row_totals,
    get_stored_values,
)
from mdcscreen.data.dataset import Dataset, Layout
from mdcscreen.data.sources.base import to_dense
from mdcscreen.numerics.arrays import Array

MAX_GENOTYPE_CODE = 2
GENE_FEATURE_TYPE = "Gene Expression"

# A chunk with this sum and this mean has, if it holds Poisson counts, about 15 values above 2.
_MIN_GENOTYPE_CHUNK_SUM = 10_000
_MIN_GENOTYPE_CHUNK_MEAN = 0.1

# The remaining constants are heuristics. These ones trade missed count tables against refusals of
# other data. The largest count is in one or a few columns, but many reach the top of a scale.
_MIN_SATURATED_FRACTION = 0.25
_MAX_PIXEL_VALUE = 255
# A table with fewer columns, or with more of them categorical, has columns in unrelated units.
_MIN_COUNT_COLUMNS = 20
_MAX_CATEGORICAL_FRACTION = 0.1
# Depth scales every column, so the totals of the even and of the odd columns correlate.
_MIN_SPLIT_HALF_CORRELATION = 0.5

# Rows are bulk samples if this fraction of all counts is in columns with a mean of at least
# `_MIN_BULK_MEAN`. A single-cell format needs stronger evidence: a higher mean, and few rows.
_MIN_BULK_FRACTION = 0.75
_MIN_BULK_MEAN = 5
_MIN_BULK_MEAN_IN_CELL_FORMAT = 50
_MAX_BULK_ROWS_IN_CELL_FORMAT = 100


def find_categorical_columns(data: Dataset) -> Array:
    """Return the mask of the columns that hold codes of labels."""
    is_categorical = np.full(data.shape[1], False)
    is_categorical[list(data.levels)] = True
    return is_categorical


def find_counted_columns(data: Dataset) -> Array:
    """Return the mask of the columns that measure depth: the genes, or all numeric columns."""
    is_counted = ~find_categorical_columns(data)
    if (feature_types := data.annotations.get("feature_type")) is None:
        return is_counted
    is_gene = is_counted & (feature_types == GENE_FEATURE_TYPE)
    return is_gene if is_gene.any() else is_counted


def detect_counts(data: Dataset) -> RowTotals | None:
    """Return the row totals if `data` is a file of counts with features in rows."""
    if data.layout is not Layout.FEATURES_IN_ROWS or _is_genotype_chunk(_read_first_chunk(data)):
        return None
    return _compute_unbounded_totals(data)


def detect_possible_counts(data: Dataset) -> RowTotals | None:
    """Return the row totals if `data` has whole numbers from 0 that are not on a bounded scale.

    Genotypes, dosages, ratings and pixels are on bounded scales.
    """
    column_count = data.shape[1]
    has_many_categorical = len(data.levels) > _MAX_CATEGORICAL_FRACTION * column_count
    if data.layout or data.full_ids or column_count < _MIN_COUNT_COLUMNS or has_many_categorical:
        return None
    chunk = _read_first_chunk(data)
    if not are_whole_numbers(get_stored_values(chunk)) or _has_bounded_scale(chunk):
        return None
    return _compute_unbounded_totals(data)


def has_common_depth(data: Dataset, totals: Array) -> bool:
    """Return whether `totals` vary by a factor that all columns share."""
    is_even = find_counted_columns(data)
    is_even[1::2] = False
    even_totals = compute_row_totals(data.source, is_even)
    assert even_totals
    log_half_totals = np.log1p([even_totals.totals, totals - even_totals.totals])
    covariance = np.cov(log_half_totals)
    scale = np.sqrt(covariance[0, 0] * covariance[1, 1])
    return bool(covariance[0, 1] > _MIN_SPLIT_HALF_CORRELATION * scale)


def are_bulk_samples(data: Dataset) -> bool:
    """Return whether the counts in `data` are high enough for scaling to remove the depth."""
    row_count = data.shape[0]
    min_mean = _MIN_BULK_MEAN
    if data.layout is Layout.CELLS:
        if row_count > _MAX_BULK_ROWS_IN_CELL_FORMAT:
            return False
        min_mean = _MIN_BULK_MEAN_IN_CELL_FORMAT
    means = compute_column_means(data.source, np.ones(row_count))[find_counted_columns(data)]
    return bool(means[means >= min_mean].sum() >= _MIN_BULK_FRACTION * means.sum())


def _compute_unbounded_totals(data: Dataset) -> RowTotals | None:
    row_totals = compute_row_totals(data.source, find_counted_columns(data))
    is_count = row_totals and row_totals.max_value > MAX_GENOTYPE_CODE and row_totals.totals.any()
    return row_totals if is_count else None


def _read_first_chunk(data: Dataset) -> Any:
    _, _, chunk = next(data.source.iter_chunks())
    return chunk


def _is_genotype_chunk(chunk: Any) -> bool:
    """Return whether one chunk suffices to show that the values are not counts."""
    values = get_stored_values(chunk)
    if (values > MAX_GENOTYPE_CODE).any():
        return False
    min_sum = max(_MIN_GENOTYPE_CHUNK_SUM, _MIN_GENOTYPE_CHUNK_MEAN * np.prod(chunk.shape))
    return bool(np.nansum(values) >= min_sum)


def _has_bounded_scale(chunk: Any) -> bool:
    if isinstance(chunk, np.ndarray):
        column_maxima = np.fmax.reduce(chunk, axis=0)
    else:
        column_maxima = to_dense(chunk.copy().max(axis=0)).ravel()  # `max` modifies its matrix
    positive_maxima = column_maxima[column_maxima > 0]
    max_value = positive_maxima.max(initial=0)
    saturated_count = np.count_nonzero(positive_maxima == max_value)
    is_saturated = saturated_count > max(_MIN_SATURATED_FRACTION * len(positive_maxima), 1)
    return bool(is_saturated or max_value == _MAX_PIXEL_VALUE)
