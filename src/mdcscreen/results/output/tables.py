"""Writing a table in the format that the suffix of its path names."""

import bz2
import gzip
import lzma
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from compression import zstd
from contextlib import nullcontext
from functools import partial
from numbers import Real
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.results.output.files import check_output_path, open_atomic_writer
from mdcscreen.results.output.text import escape_control_characters, iterate_rows

# Takes the indices of table rows, and returns their cells by field name.
type FieldGetter = Callable[[Indices], Mapping[str, Array]]

# Rows that are converted at once. Larger batches cost memory, smaller ones Python time.
BATCH_ROW_COUNT = 2**15


class TableFormat(NamedTuple):
    """A writer, with the format's requirements."""

    write: Callable[[IO[bytes], FieldGetter, Indices], None]
    is_text: bool = False  # if so, a compression suffix may follow
    optional_dependency: tuple[str, str] | None = None  # the module and its extra
    max_shape: tuple[float, float] = (math.inf, math.inf)  # rows below the header, and fields


def check_table_path(
    path: str | os.PathLike[str], input_paths: Iterable[Path] = (), shape: tuple[int, int] = (0, 0)
) -> None:
    """Raise unless a table of `shape` can be written to `path`, which is none of `input_paths`."""
    check_output_path(path, input_paths)
    table_format = _find_format(path)
    if table_format.optional_dependency:
        import_optional_dependency(*table_format.optional_dependency)
    for count, limit, unit in zip(shape, table_format.max_shape, ("rows", "fields"), strict=True):
        if count > limit:
            raise InputError(
                f"cannot write {path}: the table has {count:,} {unit}, and this format holds "
                f"{limit:,}; use .csv or .parquet"
            )


def write_table(
    path: str | os.PathLike[str], get_fields: FieldGetter, row_indices: Indices
) -> None:
    """Write the rows `row_indices` of the table that `get_fields` returns."""
    check_table_path(path, shape=(len(row_indices), len(get_fields(row_indices[:0]))))
    write_table_as(_find_format(path), path, get_fields, row_indices)


def write_table_as(
    table_format: TableFormat,
    path: str | os.PathLike[str],
    get_fields: FieldGetter,
    row_indices: Indices,
) -> None:
    """Write a table in `table_format`, compressed if the suffix of `path` names a compressor."""
    compress = COMPRESSORS.get(Path(path).suffix.lower(), nullcontext)
    with open_atomic_writer(path) as file:
        file.flush()
        with compress(file.buffer) as stream:
            table_format.write(stream, get_fields, row_indices)


def write_fields(path: str | os.PathLike[str], fields: Mapping[str, Array]) -> None:
    """Write a table of arrays by field name."""
    row_indices = np.arange(len(next(iter(fields.values()))))
    write_table(path, lambda rows: {name: fields[name][rows] for name in fields}, row_indices)


def write_records(path: str | os.PathLike[str], records: Sequence[Mapping[str, object]]) -> None:
    """Write a table whose rows are mappings with the same keys. None is an empty cell."""
    fields = {}
    for name in records[0]:
        cells = [math.nan if record[name] is None else record[name] for record in records]
        is_numeric = all(isinstance(cell, Real) for cell in cells)
        fields[name] = np.array(cells, None if is_numeric else object)
    write_fields(path, fields)


def get_format_suffix(path: str | os.PathLike[str]) -> str:
    """Return the suffix of `path` in lower case, or the one before it if it names a compressor."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSORS else name.suffix


def _find_format(path: str | os.PathLike[str]) -> TableFormat:
    """Return the format that the suffixes of `path` name."""
    table_format = TABLE_FORMATS.get(get_format_suffix(path))
    is_compressed = Path(path).suffix.lower() in COMPRESSORS
    if table_format is None or (is_compressed and not table_format.is_text):
        suffixes = ", ".join(filter(None, TABLE_FORMATS))
        raise InputError(
            f"cannot write {path}: the name must end in one of {suffixes}; "
            f"text may be compressed, by adding {', '.join(COMPRESSORS)}"
        )
    return table_format


def _iterate_batches(
    get_fields: FieldGetter, row_indices: Indices
) -> Iterator[Mapping[str, Array]]:
    for start in range(0, len(row_indices), BATCH_ROW_COUNT):
        yield get_fields(row_indices[start : start + BATCH_ROW_COUNT])


def _write_text(
    file: IO[bytes], get_fields: FieldGetter, row_indices: Indices, delimiter: str
) -> None:
    from mdcscreen.results.output.delimited import write_delimited

    header = get_fields(row_indices[:0])
    write_delimited(file, header, _iterate_batches(get_fields, row_indices), delimiter)


def _write_parquet(file: IO[bytes], get_fields: FieldGetter, row_indices: Indices) -> None:
    import pyarrow.parquet

    arrays = {}
    # All rows are converted at once, since a field's dtype may differ between batches.
    for name, cells in get_fields(row_indices).items():
        if cells.dtype.kind in "biuf":
            native_cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
            arrays[name] = pyarrow.array(native_cells, from_pandas=True)
        else:
            texts = [None if cell is None or cell != cell else str(cell) for cell in cells.tolist()]
            arrays[name] = pyarrow.array(texts, pyarrow.string())
    pyarrow.parquet.write_table(pyarrow.table(arrays), file)


def _write_workbook(file: IO[bytes], get_fields: FieldGetter, row_indices: Indices) -> None:
    openpyxl = import_optional_dependency("openpyxl", "excel")
    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet("mdcscreen")

    def convert_cell(value: object) -> object:
        if value is None or value != value or value == "":
            return None
        if isinstance(value, Real) and math.isfinite(value):
            return value
        cell = openpyxl.cell.WriteOnlyCell(worksheet, escape_control_characters(str(value)))
        cell.data_type = "s"  # otherwise "=1+1" is a formula, and "#N/A" an error
        return cell

    worksheet.append(list(map(convert_cell, get_fields(row_indices[:0]))))
    for fields in _iterate_batches(get_fields, row_indices):
        for row in iterate_rows(fields):
            worksheet.append(list(map(convert_cell, row)))
    workbook.save(file)


CSV = TableFormat(partial(_write_text, delimiter=","), is_text=True)
TSV = TableFormat(partial(_write_text, delimiter="\t"), is_text=True)
# By suffix in lower case. Standard output, pipes and devices have none.
TABLE_FORMATS = {
    "": CSV,
    ".csv": CSV,
    ".txt": CSV,
    ".tsv": TSV,
    ".tab": TSV,
    ".parquet": TableFormat(_write_parquet),
    ".xlsx": TableFormat(
        _write_workbook, optional_dependency=("openpyxl", "excel"), max_shape=(2**20 - 1, 2**14)
    ),
}
COMPRESSORS: Mapping[str, Callable[[Any], Any]] = {
    # The gzip program's default level. The header omits the temporary file's name and the time.
    ".gz": partial(gzip.GzipFile, "", "wb", 6, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    ".zst": partial(zstd.open, mode="wb"),
}
