"""Files that define groups of columns, such as gene sets."""

from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.errors import InputError
from mdcscreen.io.formats import delimited
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import BYTE_ORDER_MARK, open_text

_REQUIRED_FIELDS = ("group", "column")


def read_groups(path: str | PathLike[str], encoding: str = "utf-8") -> dict[str, list[str]]:
    """Return each group's column names, from a .gmt file or a table of group and column."""
    path = Path(path)
    is_gmt = ".gmt" in map(str.lower, path.suffixes)
    read_memberships = _read_gmt_memberships if is_gmt else _read_table_memberships
    groups = defaultdict(list)
    with wrap_file_errors(path):
        for group_name, column_name in read_memberships(path, encoding):
            if group_name and column_name:
                groups[group_name].append(column_name)
        if not groups:
            raise InputError("the file defines no groups")
    return dict(groups)


def _read_gmt_memberships(path: Path, encoding: str) -> Iterable[tuple[str, str]]:
    with open_text(path, encoding) as lines:
        for line_number, line in enumerate(lines, start=1):
            fields = [field.strip() for field in line.removeprefix(BYTE_ORDER_MARK).split("\t")]
            if len(fields) < 3 and any(fields):
                raise InputError(
                    f"line {line_number} needs a name, a description and members, separated by tabs"
                )
            yield from ((fields[0], member) for member in fields[2:])


def _read_table_memberships(path: Path, encoding: str) -> Iterable[tuple[str, str]]:
    options = ReadOptions(encoding=encoding, is_sheet=True)
    table = delimited.read_table(path, options)
    field_names = [name.lower() for name in table.header.names]
    if not set(_REQUIRED_FIELDS) <= set(field_names):
        raise InputError("the header must contain the fields 'group' and 'column'")
    group_names, column_names = (
        table.parse_column(field_names.index(name), options).to_texts() for name in _REQUIRED_FIELDS
    )
    return zip(group_names, column_names, strict=True)
