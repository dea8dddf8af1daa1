"""A header and its cells, as read from text, a workbook or Parquet."""

from array import array
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mdcscreen.data.variables import ValueKind
from mdcscreen.errors import InputError
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import CellBuffer, find_string_columns
from mdcscreen.io.tables.columns import ParsedColumn
from mdcscreen.io.tables.header import NumberedRow, TableHeader, is_blank
from mdcscreen.io.tables.metadata import is_comment
from mdcscreen.numerics.arrays import Floats

_MAX_QUOTED_CHARACTERS = 30


class ParsedTable:
    """Cells under a header, before the columns' roles are inferred.

    Attributes
    ----------
    line_numbers, location_unit
        Each row's position in the file, and its unit in messages: "line" or "row".
    declared_kinds
        By column index, the types that the file declares.
    ordered_levels
        By column name, the order of the levels that the file declares.
    column_errors
        By column index, why the reader could not decode a column.
    """

    def __init__(self, header: TableHeader, cells: CellBuffer, location_unit: str = "line") -> None:
        self.header = header
        self.cells = cells
        self.location_unit = location_unit
        self.line_numbers = array("q")
        self.declared_kinds: dict[int, ValueKind] = dict.fromkeys(
            header.categorical_indices, "categories"
        )
        self.ordered_levels: dict[str, list[str]] = {}
        self.column_errors: dict[int, str] = {}
        self._comment_line_numbers: list[int] = []

    def append_rows(self, rows: Iterable[NumberedRow]) -> int:
        """Append the rows that are neither blank nor comments, and return the last line number."""
        column_count = self.cells.column_count
        line_number = 0
        for line_number, fields in rows:
            if is_blank(fields):
                continue
            is_complete = len(fields) >= column_count and is_blank(fields[column_count:])
            if not is_complete and is_comment(fields):
                self._comment_line_numbers.append(line_number)
                continue
            if not is_complete:
                raise InputError(
                    f"line {line_number} has {len(fields):,} fields, but the table has "
                    f"{column_count:,} columns; complete or remove the line that starts with "
                    f"{fields[0][:_MAX_QUOTED_CHARACTERS]!r} (is the file truncated?)"
                )
            self.cells.append_row(fields if len(fields) == column_count else fields[:column_count])
            self.line_numbers.append(line_number)
        return line_number

    def note_skipped_comments(self) -> None:
        """Add a note to `header` if `append_rows` skipped any comment."""
        if line_numbers := self._comment_line_numbers:
            note = f"Comment lines skipped: {len(line_numbers):,}, from line {line_numbers[0]}."
            self.header = replace(self.header, notes=(*self.header.notes, note))

    def append_block(self, block: Floats, first_line_number: int) -> None:
        """Append a matrix of cells from consecutive lines."""
        self.cells.append_block(block)
        self.line_numbers.extend(range(first_line_number, first_line_number + len(block)))

    def get_grid(self) -> Floats:
        """Return a view of all cells. Raise if there are none."""
        if not self.line_numbers:
            raise InputError("there are no rows below the header")
        return self.cells.get_grid()

    def parse_column(self, index: int, options: ReadOptions) -> ParsedColumn:
        """Factorize the column at `index` and infer its type."""
        return ParsedColumn(
            self.header.names[index],
            self.cells,
            self.get_grid()[:, index],
            options,
            self.declared_kinds.get(index),
            self.column_errors.get(index, ""),
        )

    def find_empty_columns(self) -> list[int]:
        """Return the indices of the columns with neither a name nor a value."""
        grid = self.get_grid()
        return [
            index
            for index, name in enumerate(self.header.names)
            if not name
            and np.isnan(grid[:, index]).all()
            and not len(find_string_columns(grid[:, index, None]))
        ]

    def format_location(self, row_index: int) -> str:
        """Return a row's location in the file, such as "line 7"."""
        return f"{self.location_unit} {self.line_numbers[row_index]}"
