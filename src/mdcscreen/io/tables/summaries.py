"""Detect trailing rows of sums, means or standard deviations, which are not samples.

All thresholds are heuristics that trade missed summary rows against rejected valid files.
"""

import math
from collections.abc import Sequence

import numpy as np

from mdcscreen.io.conventions import SUMMARY_LABEL_PATTERN
from mdcscreen.numerics.arrays import Floats

# Only this many trailing rows are tested, on about this many evenly spaced columns.
_TESTED_ROW_COUNT = 6
_TESTED_COLUMN_COUNT = 32
# The minimum number of values that a tested summary covers.
_MIN_VALUE_COUNT = 4
# A row is a summary if an ordinary row would match with less than this probability.
_MAX_COINCIDENCE_PROBABILITY = 1e-5
# The tolerance beyond decimal rounding, in standard deviations of the column.
_RELATIVE_TOLERANCE = 1e-4
# Larger values are ignored, because their squares could overflow.
_MAX_MAGNITUDE = 1e150


def find_summary_row(values: Floats, labels: Sequence[str]) -> int | None:
    """Return the index of the first trailing row with a summary's label or values, or None."""
    row_count, column_count = values.shape
    tested_values = values[:, :: max(column_count // _TESTED_COLUMN_COUNT, 1)]
    for index in range(max(row_count - _TESTED_ROW_COUNT, 1), row_count):
        if labels and _is_summary_label(labels[index], labels):
            return index
        if index >= _MIN_VALUE_COUNT and _is_summary(tested_values[index], tested_values[:index]):
            return index
    return None


def _is_summary_label(label: str, labels: Sequence[str]) -> bool:
    return SUMMARY_LABEL_PATTERN.fullmatch(label) is not None and labels.count(label) == 1


def _is_summary(row: Floats, preceding_rows: Floats) -> bool:
    """Return whether each value in `row` is its column's sum, mean or SD, beyond coincidence."""
    probabilities = []
    for column, value in zip(preceding_rows.T, row.tolist(), strict=True):
        column = column[np.abs(column) < _MAX_MAGNITUDE]
        if not abs(value) < _MAX_MAGNITUDE or len(column) < _MIN_VALUE_COUNT:
            continue
        standard_deviation = column.std(ddof=1)
        if not standard_deviation:
            continue
        tolerance = _find_matching_tolerance(value, column, standard_deviation)
        if tolerance is None:
            return False
        if value not in column:
            # An ordinary value is unlikely to hit one of three narrow intervals, and less likely
            # still in the tails, which are assumed to decay as the fourth power of the z score.
            z_score = max((abs(value - column.mean()) - tolerance) / standard_deviation, 1)
            probabilities.append(min(3 * tolerance / standard_deviation, 1) / z_score**4)
    return len(probabilities) > 1 and math.prod(probabilities) < _MAX_COINCIDENCE_PROBABILITY


def _find_matching_tolerance(
    value: float, column: Floats, standard_deviation: float
) -> float | None:
    """Return the smallest tolerance of a statistic of `column` that matches `value`, or None."""
    decimal_count = len(np.format_float_positional(value, trim="-").partition(".")[2])
    resolution = 10.0**-decimal_count
    rounding_errors = {
        column.sum(): resolution * len(column) ** 0.5,  # A sum accumulates rounding errors.
        column.mean(): resolution,
        standard_deviation: resolution,
    }
    matching_tolerances = []
    for statistic, rounding_error in rounding_errors.items():
        tolerance = rounding_error + _RELATIVE_TOLERANCE * standard_deviation
        if abs(value - statistic) <= tolerance:
            matching_tolerances.append(tolerance)
    return min(matching_tolerances, default=None)
