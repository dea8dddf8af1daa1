"""Sentinels: numbers such as -999 that stand for a missing value, and would be scored as data.

Detection starts from each column's minimum and maximum, which scoring computes anyway. Only the
few columns whose extreme is a possible sentinel are read again.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.buffers import allocate_pooled_array

_LENGTHS = range(3, 10)  # in digits
_SURVEY_CODES = [
    int(code)
    for length in _LENGTHS
    for code in ("9" * length, "8" * length, "7" * length, 10**length - 2, 10**length - 3)
]
_DECIMAL_CODES = [-99.9, -99.99, -999.25, -999.9, -999.99, -9999.9, -9999.99]
_DECIMAL_CODE_FLOORS = np.unique(np.floor(_DECIMAL_CODES))  # a quick test that excludes most values
# The fill values of integer types, of GDAL's float32 rasters, and of netCDF.
_FILL_VALUES = [-(2**15), 1 - 2**15, -(2**31), 1 - 2**31, -3.4028234663852886e38, 15 * 2.0**119]
CONVENTIONAL_CODES = np.unique(
    [
        *(9, 99, -9, -77, -88, -98, -99, -666, -1000, -10000),
        *_SURVEY_CODES,
        *np.negative(_SURVEY_CODES),
        *_DECIMAL_CODES,
        *np.array(_DECIMAL_CODES, np.float32).tolist(),
        *_FILL_VALUES,
    ]
)
_MIN_CODE_MAGNITUDE = float(np.abs(CONVENTIONAL_CODES).min())
_MAX_ALLELE_COUNT = 2

# The following are heuristics that trade missed sentinels against refusals of real values.
# A code is isolated if its distance from the other values exceeds this multiple of their range.
_MIN_GAP_RATIO = 3
# Counts reach 99 or 999 by chance. The columns that end at a code are read if they are this many
# times as frequent as chance predicts, and refused if the number of the code's isolated occurrences
# has at most this Poisson probability.
_MIN_ENRICHMENT_TO_READ = 10
_MAX_CHANCE_PROBABILITY = 0.002
# An ordinary outlier lands on a code this near the other values, so such a code must be repeated.
_MAX_NEAR_GAP = 20
_MIN_NEAR_OCCURRENCES = 3
_MAX_READ_COLUMNS = 32  # for each code

type _ColumnReader = Callable[[Indices], Floats]


class Sentinel(NamedTuple):
    """A `code` in the column `column_index`, whose other distinct values are `other_values`."""

    code: float
    column_index: int
    other_values: Floats


def check_column_sentinels(data: Dataset, min_values: Floats, max_values: Floats) -> None:
    """Raise an error if a column of `data` has a sentinel, given the range of every column."""
    for find_sentinels in (_find_isolated_codes, _find_genotype_codes):
        for sentinel in find_sentinels(min_values, max_values, data.source.take):
            if sentinel.column_index not in data.levels:
                name = data.get_column_name(sentinel.column_index)
                raise _create_sentinel_error(sentinel, name, data)


def check_variable_sentinels(data: Dataset, variables: Mapping[str, Array]) -> None:
    """Raise an error if one of the complete `variables` that accompany `data` has a sentinel.

    The rule for genotypes does not apply, since -1, 0, 1, 2 are also the labels of a clustering.
    """
    for name, values in variables.items():
        if values.dtype == object or data.allows_sentinels:
            continue
        column = ArraySource(values[:, None])
        min_values = values.min(keepdims=True)
        max_values = values.max(keepdims=True)
        for sentinel in _find_isolated_codes(min_values, max_values, column.take):
            raise _create_sentinel_error(sentinel, name, data)


def _find_isolated_codes(
    min_values: Floats, max_values: Floats, read_columns: _ColumnReader
) -> Iterator[Sentinel]:
    """Yield the conventional codes that are far from all other values of a column."""
    for extremes, is_large in (
        (min_values, min_values <= -_MIN_CODE_MAGNITUDE),
        (max_values, max_values >= _MIN_CODE_MAGNITUDE),
    ):
        if not is_large.any():
            continue
        floors = np.floor(extremes, out=allocate_pooled_array(extremes.shape, np.float64))
        is_integer = extremes == floors
        candidates = extremes[is_large & (is_integer | np.isin(floors, _DECIMAL_CODE_FLOORS))]
        for code in np.unique(candidates[_is_conventional_code(candidates)]).tolist():
            column_indices = np.flatnonzero(extremes == code)
            chance_count = _estimate_chance_count(code, extremes[is_integer])
            if len(column_indices) > _MIN_ENRICHMENT_TO_READ * chance_count:
                column_indices = column_indices[:_MAX_READ_COLUMNS]
                columns = zip(column_indices.tolist(), read_columns(column_indices).T, strict=True)
                yield from _confirm_code(code, chance_count, columns)


def _confirm_code(
    code: float, chance_count: float, columns: Iterable[tuple[int, Floats]]
) -> Iterator[Sentinel]:
    """Count `code` in the `columns` where it is isolated, and yield once chance is ruled out."""
    count = 0
    for column_index, values in columns:
        other_values = np.unique(values[~np.isnan(values) & ~_is_conventional_code(values)])
        if len(other_values) < 2:  # Two values are a valid coding, whatever they are.
            continue
        low, high = other_values[[0, -1]].tolist()
        gap = max(low - code, code - high)
        if not (gap > _MIN_GAP_RATIO * (high - low) or code < 0 <= low):
            continue
        count += int(np.count_nonzero(values == code))
        if count <= chance_count or (gap <= _MAX_NEAR_GAP and count < _MIN_NEAR_OCCURRENCES):
            continue
        log_chance_count = math.log(chance_count) if chance_count else -math.inf
        log_probability = count * log_chance_count - chance_count - math.lgamma(count + 1)
        if log_probability <= math.log(_MAX_CHANCE_PROBABILITY):
            yield Sentinel(code, column_index, other_values)


def _is_conventional_code(values: Floats) -> Array:
    nearest_codes = CONVENTIONAL_CODES.take(CONVENTIONAL_CODES.searchsorted(values), mode="clip")
    return np.asarray(values == nearest_codes)


def _estimate_chance_count(code: float, integer_extremes: Floats) -> float:
    """Estimate how many columns end at `code` by chance, from those within a factor of two."""
    low, high = sorted((code / 2, code * 2))
    neighbors = integer_extremes[(integer_extremes >= low) & (integer_extremes <= high)]
    return int(np.count_nonzero(~_is_conventional_code(neighbors))) / (high - low)


def _find_genotype_codes(
    min_values: Floats, max_values: Floats, read_columns: _ColumnReader
) -> Iterator[Sentinel]:
    """Yield a negative integer among allele counts, unless the table has it as part of a scale."""
    is_full_range = max_values == _MAX_ALLELE_COUNT
    codes = min_values[is_full_range]
    for code in np.unique(codes[(codes < 0) & (codes == np.rint(codes))]).tolist():
        has_code = min_values == code
        # Copy-number calls run from -2 to 2, and other scales continue above 2.
        has_adjacent_minimum = np.any((np.abs(min_values - code) == 1) & (min_values < 0))
        continues_above = np.mean(max_values[has_code] > _MAX_ALLELE_COUNT) >= 0.5
        if has_adjacent_minimum or continues_above:
            continue
        column_indices = np.flatnonzero(has_code & is_full_range)[:_MAX_READ_COLUMNS]
        for index, values in zip(column_indices, read_columns(column_indices).T, strict=True):
            other_values = np.unique(values[values > code])
            if len(other_values) > _MAX_ALLELE_COUNT and other_values[0] >= 0:
                yield Sentinel(code, int(index), other_values)


def _create_sentinel_error(sentinel: Sentinel, name: str, data: Dataset) -> InputError:
    # A float32 holds -999.9 as -999.9000244140625, which is the value that must be listed.
    code = format_label(sentinel.code)
    low, high = sentinel.other_values[[0, -1]]
    remedy = (
        f"add {code} to `missing_values`, or set that to an empty list ('' on the command line)"
        if data.paths
        else f"replace it with NaN or pass mdcscreen.read(X, missing_values=[{code}]) as X, or "
        "use missing_values=[]"
    )
    return InputError(
        f"{name!r} contains {code}, which looks like a code for a missing value, as its other "
        f"values are from {low:g} to {high:g}; {remedy} if it is a real value"
    )
