"""Table cells that store a number, a string or a missing value in eight bytes each.

Strings are NaN-boxed: a string is a quiet NaN whose payload is its one-based index in a list, and a
missing value is the NaN with payload 0. A table is thus one float64 array, which NumPy can fill and
transpose before the column types are known.
"""

import math
import struct
from array import array
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from operator import methodcaller
from typing import Any

import numpy as np

from mdcscreen.io.conventions import BRACKETED_MISSING_PATTERN, MISSING_MARKERS
from mdcscreen.numerics.arrays import Floats, Indices

swap_commas_and_periods = methodcaller("translate", str.maketrans(",.", ".,"))

_QUIET_NAN_BITS = 0x7FF8 << 48


def _encode_string(strings: list[str], text: str) -> float:
    """Append `text` to `strings`, and return the cell that refers to it."""
    strings.append(text)
    cell: float = struct.unpack("d", struct.pack("q", _QUIET_NAN_BITS + len(strings)))[0]
    return cell


class StringPool(dict[str, float]):
    """Maps text to its cell. A lookup interns new text, without surrounding whitespace."""

    def __init__(self, strings: list[str]) -> None:
        super().__init__(dict.fromkeys(MISSING_MARKERS, math.nan))
        self._strings = strings

    def __missing__(self, text: str) -> float:
        stripped = text.strip().rstrip("\0")
        if stripped != text:
            cell = self[stripped]
        elif text[0] == "[" and BRACKETED_MISSING_PATTERN.fullmatch(text):
            cell = math.nan
        else:
            cell = _encode_string(self._strings, text)
        self[text] = cell
        return cell


class CellBuffer:
    """A growing, row-major table of cells.

    Attributes
    ----------
    verbatim_columns
        The indices of columns that are stored as strings even if numeric, as the ID 007 must be.
    verbatim_row_names
        The same for rows, which are identified by their first field.
    string_pool
        Converts a verbatim field to its cell.
    """

    def __init__(
        self,
        column_count: int,
        verbatim_columns: Iterable[int] = (),
        has_decimal_comma: bool = False,
        verbatim_row_names: Container[str] = (),
    ) -> None:
        self.column_count = column_count
        self.verbatim_columns = tuple(verbatim_columns)
        self.has_decimal_comma = has_decimal_comma
        self.verbatim_row_names = verbatim_row_names
        self._strings: list[str] = []
        self.string_pool = StringPool(self._strings)
        self._non_numeric_pool = StringPool(self._strings)
        self._cells = array("d")

    def encode_strings(self, texts: Iterable[str]) -> Floats:
        """Return a new string cell for each text, even if it is a missing-value marker."""
        return np.array([_encode_string(self._strings, text) for text in texts])

    def append_row(self, fields: Sequence[str]) -> None:
        """Parse and append one row of `column_count` fields."""
        if fields[0].strip() in self.verbatim_row_names:
            self._cells.extend(map(self.string_pool.__getitem__, fields))
            return
        row_start = len(self._cells)
        if "_" in "".join(fields):  # `float` would parse the label 1_3 as 13, so intern it first.
            for field in fields:
                if "_" in field:
                    self._non_numeric_pool[field]
        numerals: Iterable[Any] = fields
        if self.has_decimal_comma:
            numerals = map(swap_commas_and_periods, fields)
        cells_or_numerals: Iterable[Any] = map(
            self._non_numeric_pool.get, fields, numerals, strict=True
        )
        cells = map(float, cells_or_numerals)
        while True:
            try:
                self._cells.extend(cells)
                break
            except ValueError:  # A new string: intern it, and resume at the next field.
                self._cells.append(self._non_numeric_pool[fields[len(self._cells) - row_start]])
        for index in self.verbatim_columns:
            self._cells[row_start + index] = self.string_pool[fields[index]]

    def append_block(self, block: Floats) -> None:
        """Append a C-contiguous matrix of cells whose strings belong to this buffer."""
        self._cells.frombytes(block.data.cast("B"))

    def get_grid(self) -> Floats:
        """Return a view of all cells. No row can be appended while the view exists."""
        return np.frombuffer(self._cells).reshape(-1, self.column_count)

    def factorize(self, cells: Floats) -> tuple[list[str], Floats, Indices]:
        """Find the distinct values among `cells`, with the strings last.

        Returns
        -------
        strings
            The distinct strings.
        numbers
            The numeric value of each distinct cell; NaN if it is missing or a non-numeric string.
        codes
            Each cell's index in `numbers`.
        """
        bits, codes = np.unique(cells.view(np.int64), return_inverse=True)
        string_start = int(np.searchsorted(bits, _QUIET_NAN_BITS, side="right"))
        string_indices = bits[string_start:] - _QUIET_NAN_BITS - 1
        strings = [self._strings[index] for index in string_indices.tolist()]
        numbers = bits.view(np.float64).copy()
        numbers[string_start:] = [self._parse_number(text) for text in strings]
        return strings, numbers, codes

    def _parse_number(self, text: str) -> float:
        """Return the value of a numeral, or NaN. Only "inf" and "nan" start with a letter."""
        if "_" not in text and (not text[:1].isalpha() or text[0] in "iInN"):
            numeral = swap_commas_and_periods(text) if self.has_decimal_comma else text
            with suppress(ValueError):
                return float(numeral.replace("−", "-"))
        return math.nan


def find_string_columns(grid: Floats) -> Indices:
    """Return the indices of the columns that contain at least one string."""
    return np.flatnonzero(grid.view(np.int64).max(axis=0, initial=0) > _QUIET_NAN_BITS)
