"""Find the header among the first rows of a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from mdcscreen.data.numeric_text import is_number
from mdcscreen.errors import InputError
from mdcscreen.io.conventions import (
    MISSING_MARKERS,
    OXFORD_ID_NAMES,
    PLINK_HEADER_PREFIXES,
    QIIME_HEADER_PREFIXES,
    QIIME_TYPE_LABEL,
)
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.columns import is_possible_id_name, is_unnamed
from mdcscreen.io.tables.metadata import (
    find_categorical_types,
    is_comment,
    is_oxford_type_row,
    is_type_row,
)

NumberedRow = tuple[int, list[str]]  # a line number and the fields of that line


@dataclass(frozen=True)
class TableHeader:
    """The column names of a table whose data starts after `line_number`.

    `lacks_index_name` is true if the header had no field for the first column, as in R's output.
    `categorical_indices` are the columns that a row of types declares as labels.
    """

    names: list[str]
    line_number: int
    lacks_index_name: bool = False
    notes: tuple[str, ...] = ()
    categorical_indices: Sequence[int] = ()

    @property
    def plink_id_count(self) -> int:
        """The number of leading PLINK ID columns: 2 for FID and IID, 1 for IID, otherwise 0."""
        leading_names = [name.upper() for name in self.names[:2]]
        return 2 if leading_names == ["FID", "IID"] else int(leading_names[0] == "IID")

    def find_verbatim_columns(self, options: ReadOptions) -> Sequence[int]:
        """Return the indices of possible ID or label columns, whose text must be preserved."""
        if options.is_sheet and not self.plink_id_count:
            return range(len(self.names))
        if options.features_in_rows:
            return [0]
        column_indices = {
            index
            for index, name in enumerate(self.names)
            if is_possible_id_name(name) or name in options.categorical
        }
        if options.has_sheet or is_unnamed(self.names[0]):
            column_indices.add(0)
        return sorted(column_indices.union(self.categorical_indices))


def is_blank(fields: Sequence[str]) -> bool:
    """Return whether every field is empty or whitespace."""
    return not any(map(str.strip, fields))


def find_header(rows: Sequence[NumberedRow], options: ReadOptions) -> TableHeader:
    """Skip titles and comments, and parse the row that names the columns."""
    rows = [(line_number, fields) for line_number, fields in rows if not is_blank(fields)]
    if len(rows) < 2:
        raise InputError("there is only one row" if rows else "the file is empty")
    records = [fields for _, fields in rows]
    data_records = [fields for fields in records[1:] if not fields[0].startswith("#")]
    data_records = data_records or records[-1:]
    # The most frequent field count. In a tie, later rows take precedence.
    column_count = Counter(map(len, reversed(data_records))).most_common(1)[0][0]
    typical_fields = max(data_records[-3:], key=_count_nonempty)
    title_flags = (_is_title(*pair, typical_fields) for pair in pairwise(records))
    header_index = next((index for index, is_title in enumerate(title_flags) if not is_title), 0)

    line_number, fields = rows[header_index]
    names = [name.strip() for name in _strip_comment_prefix(fields, column_count)]
    notes = [f"Skipped the text above the header on line {line_number}."] if header_index else []
    if names[0] and all(_is_numeral(name) for name in names if name):
        _check_numeric_header(names, line_number, options)
    if names[0] and len(names) > 2 and all(map(_is_numeral, names[1:])):
        notes.append(f"Took the numbers on line {line_number} as names.")

    while len(names) > column_count and not names[-1]:
        names.pop()
    has_trailing_delimiters = is_blank([fields[-1] for fields in records[header_index + 1 :]])
    if has_trailing_delimiters and len(names) == column_count - 1:
        names.append("")
    lacks_index_name = len(names) == column_count - 1
    if lacks_index_name:
        names.insert(0, "")

    header = TableHeader(names, line_number, lacks_index_name, tuple(notes))
    return _skip_metadata_rows(header, rows[header_index + 1 :])


def _skip_metadata_rows(header: TableHeader, rows: Sequence[NumberedRow]) -> TableHeader:
    """Extend `header` over the dashes, comments and types at the start of the `rows` below it."""
    _, data_fields = rows[-1]
    # If most rows start with "#", it belongs to their values.
    has_comments = 2 * sum(fields[0].startswith("#") for _, fields in rows) < len(rows)
    for line_number, fields in rows:
        is_oxford = is_oxford_type_row(header.names, fields)
        if is_oxford or fields[0] == QIIME_TYPE_LABEL or is_type_row(fields, data_fields):
            description = "types"
            indices = find_categorical_types(fields[: len(header.names)])
            header = replace(header, categorical_indices=indices)
        elif has_comments and is_comment(fields):
            description = "comment"
        elif not "".join(fields).strip("- "):
            description = "dashes"
        else:
            break
        if is_oxford and header.names[:2] == OXFORD_ID_NAMES:
            header = replace(header, names=["FID", "IID", *header.names[2:]])
        note = f"Skipped the {description} on line {line_number}."
        header = replace(header, line_number=line_number, notes=(*header.notes, note))
    return header


def _is_title(fields: list[str], next_fields: list[str], typical_fields: list[str]) -> bool:
    """Return whether `fields` is a title or comment, given the next row and a typical data row."""
    if fields[0] in PLINK_HEADER_PREFIXES + QIIME_HEADER_PREFIXES:
        return False
    has_comment_prefix = fields[0].startswith("#")
    column_count = len(typical_fields)
    if has_comment_prefix and (
        next_fields[0].startswith("#")
        or len(_strip_comment_prefix(fields, column_count)) != column_count
    ):
        return True
    if 2 * _count_nonempty(fields) < _count_nonempty(typical_fields):
        return True
    # In a narrow table a title has about as many fields as a header, so the next row decides.
    is_header_next = not any(
        _is_numeral(text) or text in MISSING_MARKERS for text in next_fields if text
    )
    is_possible_title = has_comment_prefix or _count_nonempty(fields) < _count_nonempty(next_fields)
    return is_possible_title and is_header_next and any(map(_is_numeral, typical_fields))


def _strip_comment_prefix(fields: list[str], column_count: int) -> list[str]:
    """Remove the "# " that `numpy.savetxt` writes before a header, or PLINK's "#"."""
    if fields[0] == "#" and len(fields) > column_count:
        return fields[1:]
    prefix = "#" if fields[0] in PLINK_HEADER_PREFIXES else "# "
    return [fields[0].removeprefix(prefix), *fields[1:]]


def _check_numeric_header(names: list[str], line_number: int, options: ReadOptions) -> None:
    """Accept distinct numbers as names if they are sorted, like wavelengths, or are sample IDs."""
    numbers = [float(name.replace(",", ".")) for name in names if name]
    are_ids = options.features_in_rows and all(number.is_integer() for number in numbers)
    are_sorted = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if len(set(numbers)) < len(numbers) or not (are_ids or are_sorted):
        raise InputError(f"line {line_number} contains numbers, not names; add a header above it")


def _count_nonempty(fields: list[str]) -> int:
    return len(fields) - fields.count("")


def _is_numeral(text: str) -> bool:
    """Return whether `text` is a number with either decimal separator."""
    return is_number(text.replace(",", "."))
