"""Arrow tables and record batches, which may repeat a name and may store a pandas index."""

import sys
from typing import Any

from mdcscreen.data.variables import format_label, is_library_instance


def is_arrow_table(value: Any) -> bool:
    """Return whether `value` is a PyArrow table or record batch."""
    return any(is_library_instance("pyarrow", name, value) for name in ("Table", "RecordBatch"))


def split_arrow_table(table: Any) -> tuple[Any, list[str], list[str] | None]:
    """Return a table of the data columns with unique names, their own names, and any row labels."""
    table = sys.modules["pyarrow"].table(table)
    names: list[str] = table.column_names
    # An entry is a column's name, or a dictionary that describes a range.
    index_entries = (table.schema.pandas_metadata or {}).get("index_columns", ())
    index_names = [entry for entry in index_entries if entry in names]
    row_labels = None
    if len(index_names) == 1:
        row_labels = list(map(format_label, table[index_names[0]].to_pylist()))
    if index_names:
        table = table.drop_columns(index_names)
        names = table.column_names
    if len(set(names)) < len(names):
        table = table.rename_columns(list(map(str, range(len(names)))))
    return table, names, row_labels
