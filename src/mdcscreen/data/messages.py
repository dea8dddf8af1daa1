"""Formatting that the readers' notes and error messages share."""

from collections.abc import Sequence

_MAX_LISTED_NAMES = 5


def format_names(names: Sequence[str]) -> str:
    """Quote the first few `names`, and count the rest."""
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def format_type_notes(
    categorical_names: Sequence[str], date_names: Sequence[str]
) -> tuple[str, ...]:
    """Return the notes that list a table's non-numeric columns."""
    names_by_kind = {"categories": categorical_names, "days": date_names}
    return tuple(
        f"Read as {kind}: {format_names(names)}." for kind, names in names_by_kind.items() if names
    )
