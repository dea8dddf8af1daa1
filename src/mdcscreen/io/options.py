"""The options of `read`, as passed to each format's reader."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from mdcscreen.data.numeric_text import is_number
from mdcscreen.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The user's options, and the context in which a file is read.

    `read` applies `missing_values`, `exclude` and `categorical` after the reader returns. A reader
    uses them only to infer types, to suppress errors and to preserve the text of labels.

    Attributes
    ----------
    missing_values
        The further markers of a missing value, as text.
    skipped_worksheet
        For a sample sheet in the same workbook as the data, the data's worksheet.
    has_sheet
        Whether a sample sheet will be joined to this file, which therefore needs sample IDs.
    is_sheet
        Whether this file is a sample sheet, in which any column may contain the sample IDs.
    sheet_values
        With `features_in_rows`, the distinct values of each sample sheet column, as text.
    """

    features_in_rows: bool = False
    exclude: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    encoding: str = "utf-8"
    layer: str | None = None
    missing_values: frozenset[str] = frozenset()
    worksheet: str | None = None
    skipped_worksheet: str | None = None
    has_sheet: bool = False
    is_sheet: bool = False
    sheet_values: Sequence[Set[str]] = ()

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        """The values of the numerals in `missing_values`."""
        return frozenset(map(float, filter(is_number, self.missing_values)))

    def is_missing_value(self, text: str) -> bool:
        """Return whether `text` is in `missing_values`. Numerals are compared by value."""
        if text in self.missing_values:
            return True
        return (
            bool(self.missing_numbers) and is_number(text) and float(text) in self.missing_numbers
        )

    def has_override(self, name: str) -> bool:
        """Return whether `name` is in `exclude` or `categorical`."""
        return name in self.exclude or name in self.categorical

    def check_not_transposed(self, format_name: str) -> None:
        """Reject `features_in_rows` for a format that defines its own orientation."""
        if self.features_in_rows:
            raise InputError(f"{format_name} defines its own orientation; omit `features_in_rows`")

    def check_no_layer(self) -> None:
        """Reject `layer` for a format without layers."""
        if self.layer is not None:
            raise InputError("only AnnData has layers; omit `layer`")
