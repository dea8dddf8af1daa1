"""Formatting of names, numbers and tables as plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from rich.cells import cell_len

MAX_LISTED_NAMES = 6


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters with escape sequences, which a terminal does not execute."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def truncate_name(name: str, max_length: int = 22) -> str:
    """Shorten a name by removing its middle, since names usually differ at their ends."""
    name = escape_control_characters(name)
    if len(name) <= max_length:
        return name
    prefix = name[: max_length // 2]
    suffix = name[-((max_length - 1) // 2) :]
    return f"{prefix}…{suffix}"


def format_cell(value: object) -> str:
    """Format a float to four significant digits, a missing value as "", and others as text."""
    if value is None:
        return ""
    if isinstance(value, Integral) or not isinstance(value, Real):
        return escape_control_characters(str(value))
    number = float(value)
    if number != number:
        return ""
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def iterate_rows(fields: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """Convert arrays by field name to rows of Python values."""
    return zip(*(cells.tolist() for cells in fields.values()), strict=True)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a table with numbers aligned right and text aligned left."""
    rows = list(rows)
    aligned_fields = [
        _align_field(name, [row[index] for row in rows]) for index, name in enumerate(header)
    ]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*aligned_fields, strict=True))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, in the plural unless the count is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_first_names(names: Sequence[str]) -> str:
    """List up to `MAX_LISTED_NAMES` names, followed by "..." if there are more."""
    return ", ".join(names[:MAX_LISTED_NAMES]) + (", ..." if len(names) > MAX_LISTED_NAMES else "")


def _align_field(name: str, values: Sequence[object]) -> list[str]:
    """Pad a field's name and formatted values to the same terminal width."""
    texts = [escape_control_characters(name), *map(format_cell, values)]
    width = max(map(cell_len, texts))
    if any(isinstance(value, Real) for value in values):
        return [" " * (width - cell_len(text)) + text for text in texts]
    return [text + " " * (width - cell_len(text)) for text in texts]
