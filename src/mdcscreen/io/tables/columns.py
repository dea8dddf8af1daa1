"""Infer whether a column of cells contains numbers, dates, labels or sample IDs."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdcscreen.data.identifiers import is_id_name, is_named_id
from mdcscreen.data.labels import encode_categorical_column
from mdcscreen.data.numeric_text import are_formatted_numbers, find_numeric_text_error, is_number
from mdcscreen.data.sources.masked import find_missing_codes
from mdcscreen.data.variables import ValueKind, format_label
from mdcscreen.io.conventions import (
    NUMERIC_MISSING_MARKERS,
    SERIAL_NUMBER_PATTERN,
    UNNAMED_COLUMN_PATTERN,
)
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import CellBuffer
from mdcscreen.io.tables.dates import find_two_digit_year, parse_days
from mdcscreen.io.tables.spellings import find_canonical_spellings
from mdcscreen.numerics.arrays import Array, Floats

# Returns the location in the file, such as "line 7", of the row with a given index.
LocationFormatter = Callable[[int], str]

# An ID column has at least this many distinct values per row. Heuristic: it tolerates a few
# repeated or missing IDs, and no useful categorical column has so many levels.
_MIN_ID_DISTINCT_FRACTION = 0.9
# Fewer values than this are distinct or consecutive too often by coincidence.
_MIN_ID_COUNT = 3


def is_unnamed(name: str) -> bool:
    """Return whether `name` is empty or a library's placeholder for a column of row labels."""
    return UNNAMED_COLUMN_PATTERN.fullmatch(name) is not None


def is_possible_id_name(name: str) -> bool:
    """Return whether integers in a column with this name could be row labels."""
    return is_id_name(name) or SERIAL_NUMBER_PATTERN.fullmatch(name) is not None


def is_row_numbering(values: Floats) -> bool:
    """Return whether `values` is 0, 1, 2, ... or 1, 2, 3, ..."""
    if len(values) < _MIN_ID_COUNT or values[0] not in (0, 1):
        return False
    return np.array_equal(values, values[0] + np.arange(len(values)))


class ParsedColumn:
    """One column, factorized into its distinct values, with its inferred type.

    Parameters
    ----------
    name
        The column's name in the header.
    buffer, cells
        The owner of the strings, and the column's cells, of shape (row_count,).
    options
        A column in `options.categorical` has the kind "categories".
    kind
        The type that the file declares, which disables type inference.
    reader_error
        Why the format's reader could not decode the column.

    Attributes
    ----------
    codes
        Each row's index among the distinct values.
    numbers, counts, is_number, is_string
        One entry per distinct value. A value that is neither a number nor a string is missing.
    """

    def __init__(
        self,
        name: str,
        buffer: CellBuffer,
        cells: Floats,
        options: ReadOptions,
        kind: ValueKind | None = None,
        reader_error: str = "",
    ) -> None:
        self.name = name
        self.kind: ValueKind | None = "categories" if name in options.categorical else kind
        self._error = reader_error
        self._strings, self._stored_numbers, self.codes = buffer.factorize(cells)
        self.numbers = self._stored_numbers.copy()
        self._string_start = len(self.numbers) - len(self._strings)
        self.counts = np.bincount(self.codes)
        self.is_unique = len(self.numbers) == len(self.codes)
        if kind in ("text", "categories"):
            self.numbers[self._string_start :] = np.nan
        self._is_masked = self._find_missing_values(options)
        self.numbers[self._is_masked] = np.nan
        self.is_number = ~np.isnan(self.numbers)
        self.is_string = np.zeros_like(self.is_number)
        self.is_string[self._string_start :] = [
            kind is not None or text.lower() not in NUMERIC_MISSING_MARKERS
            for text in self._strings
        ]
        self.is_string &= ~(self.is_number | self._is_masked)
        if self.kind is None and self.is_string.any() and not self.is_number.any():
            self._convert_dates()
        self.has_strings = bool(self.is_string.any())
        self.has_labels = self.has_strings or self.kind == "categories"

    @cached_property
    def texts(self) -> list[str]:
        """The text of each distinct value; empty for NaN, but not for `missing_values`."""
        numbers = self._stored_numbers[: self._string_start]
        return [*map(format_label, numbers.tolist()), *self._strings]

    def to_texts(self) -> list[str]:
        """Return each row's text."""
        return [self.texts[code] for code in self.codes.tolist()]

    def to_numbers(self) -> Floats:
        """Return each row's number, with NaN for strings and missing values."""
        return self.numbers[self.codes]

    def to_variable(self) -> Array:
        """Return each row's label (None if missing), or its number if there are no labels."""
        return self._labels[self.codes] if self.has_labels else self.to_numbers()

    def encode_labels(self) -> tuple[Floats, list[str]]:
        """Return each row's category code, and the sorted levels."""
        levels, level_codes = encode_categorical_column(self._labels)
        return level_codes[self.codes], levels

    def is_row_numbering(self) -> bool:
        """Return whether the column numbers the rows consecutively from 0 or 1."""
        return self.kind != "days" and is_row_numbering(self.to_numbers())

    def is_integer(self) -> bool:
        """Return whether every number in the column is an integer."""
        numbers = self.numbers[self.is_number]
        return bool(np.all(numbers == np.floor(numbers)))

    def is_id_column(self) -> bool:
        """Return whether the name is an ID's, or the values are nearly unique labels."""
        distinct_count = np.count_nonzero(self.is_number | self.is_string)
        has_id_values = self.has_labels or self.is_integer()
        if self.kind != "days" and has_id_values and is_named_id(self.name, int(distinct_count)):
            return True
        min_distinct_count = max(_MIN_ID_DISTINCT_FRACTION * len(self.codes), _MIN_ID_COUNT)
        if distinct_count < min_distinct_count or self.kind in ("days", "categories"):
            return False
        if self.has_strings and not self._describe_invalid_value():
            return True
        if is_id_name(self.name):
            return self.is_integer()
        has_decrease = np.any(np.diff(self.to_numbers()) < 0)
        return is_possible_id_name(self.name) and self.is_integer() and not has_decrease

    def find_error(self, format_location: LocationFormatter) -> str:
        """Return why the column is unusable or ambiguous, or an empty string."""
        if self._error or not (description := self._describe_invalid_value()):
            return self._error
        row_index = self._find_first_string_row()
        return (
            f"{format_location(row_index)}: {description}; correct it, write NA if it is missing, "
            f"or name {self.name!r} in `categorical` or `exclude`"
        )

    def format_notes(self) -> list[str]:
        """Return a note that lists the merged spelling variants, if there are any."""
        if not self.has_strings:
            return []
        variants = defaultdict(list)
        for text, canonical_text in self._canonical_spellings.items():
            variants[canonical_text].append(repr(text))
        merges = "; ".join(" = ".join(texts) for texts in variants.values() if len(texts) > 1)
        note = f"Took as one label in {self.name!r}: {merges}. Mark it as categorical"
        return [f"{note} to keep them apart."] if merges else []

    @cached_property
    def _canonical_spellings(self) -> dict[str, str]:
        if self.kind is not None:
            return {}
        return find_canonical_spellings(self._strings, self.counts[self._string_start :].tolist())

    @cached_property
    def _labels(self) -> Array:
        """The label of each distinct value, or None."""
        labels = np.full(len(self.numbers), None)
        for index, (text, number) in enumerate(zip(self.texts, self.numbers.tolist(), strict=True)):
            if text and (self.has_strings or not math.isnan(number)):
                labels[index] = self._canonical_spellings.get(text, text)
        labels[self._is_masked] = None
        return labels

    def _find_missing_values(self, options: ReadOptions) -> Array:
        """Return the mask of the distinct values that are in `options.missing_values`."""
        if not options.missing_values:
            return np.full(len(self.numbers), False)
        is_missing = find_missing_codes(self._stored_numbers, options.missing_numbers)
        is_marker = np.array([text in options.missing_values for text in self._strings], bool)
        is_missing[self._string_start :] |= is_marker
        return is_missing

    def _list_strings(self) -> list[str]:
        """Return the distinct values that are neither numbers nor missing."""
        return [self.texts[index] for index in np.flatnonzero(self.is_string).tolist()]

    def _find_first_string_row(self) -> int:
        """Return the index of the first row whose value is neither a numeral nor missing."""
        is_non_numeral = self.is_string.copy()
        if self.kind == "text":  # Numerals are strings in such a column.
            is_non_numeral &= ~np.array(list(map(is_number, self.texts)))
        return int(np.argmax(is_non_numeral[self.codes]))

    def _convert_dates(self) -> None:
        """Convert the strings to days, if most of them are dates or durations."""
        strings = self._list_strings()
        if is_id_name(self.name) or not (interpretations := parse_days(strings)):
            return
        self.kind = "days"
        self.numbers[self.is_string] = interpretations[0]
        self.is_number = ~np.isnan(self.numbers)
        self.is_string &= ~self.is_number
        if ambiguous_text := find_two_digit_year(strings):
            self._error = (
                f"{ambiguous_text!r} in {self.name!r} has a two-digit year, so its century is "
                "ambiguous; write dates as 2024-12-31, or name the column in `exclude`"
            )
        elif len(interpretations) > 1:
            ambiguous_text = strings[np.argmax(interpretations[0] != interpretations[1])]
            self._error = (
                f"{ambiguous_text!r} in {self.name!r} may have the day or the month first; write "
                "dates as 2024-12-31"
            )

    def _describe_invalid_value(self) -> str:
        """Describe the first string in a column that appears to be numeric, or return ""."""
        if not self.has_strings or self.kind == "categories":
            return ""
        if self.kind == "text":
            # In row order, so that the error quotes the value in `_find_first_string_row`.
            codes = dict.fromkeys(self.codes[self.is_string[self.codes]].tolist())
            labels = [self.texts[code] for code in codes]
            return find_numeric_text_error(labels, self.name, len(self.codes))
        string_row_count = int(self.counts[self.is_string].sum())
        appears_numeric = (
            self.is_number.sum() > self.is_string.sum()
            or self.counts[self.is_number].sum() >= string_row_count
            or are_formatted_numbers(self._list_strings(), self.name, string_row_count)
        )
        if not appears_numeric:
            return ""
        text = self.texts[self.codes[self._find_first_string_row()]]
        return f"{text!r} in {self.name!r} is not a {'date' if self.kind else 'plain number'}"
