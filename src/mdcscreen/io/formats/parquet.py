"""Parquet and Arrow IPC (Feather) files, whose declared column types are trusted."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.labels import encode_labels
from mdcscreen.data.sources.base import Source, make_span_boundaries
from mdcscreen.data.sources.disk import (
    DiskSource,
    check_array_header,
    check_memory,
    compute_span_width,
    wrap_file_errors,
)
from mdcscreen.data.sources.overlay import OverlaySource
from mdcscreen.data.variables import ValueKind, get_ordered_levels, to_labels, to_typed_variable
from mdcscreen.errors import InputError
from mdcscreen.io.formats import arrow
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import CellBuffer
from mdcscreen.io.tables.columns import (
    ParsedColumn,
    is_possible_id_name,
    is_row_numbering,
    is_unnamed,
)
from mdcscreen.io.tables.convert import convert_table
from mdcscreen.io.tables.header import TableHeader
from mdcscreen.io.tables.metadata import separate_quantifier_summaries
from mdcscreen.io.tables.roles import infer_roles
from mdcscreen.io.tables.table import ParsedTable
from mdcscreen.numerics.arrays import Floats, Indices

SUFFIXES = arrow.PARQUET_SUFFIXES + arrow.IPC_SUFFIXES
# Bounds the memory of a span, because Arrow allocates buffers per column however few the rows.
_MAX_SPAN_COLUMNS = 2048
# Float64 cannot distinguish all integers from this magnitude on.
_MIN_INEXACT_INTEGER = 2**53


class ParquetSource(DiskSource):
    """The numeric columns in float64, with NaN for all others.

    A single Parquet file stays on disk. Partitioned tables and Feather files are loaded whole.
    """

    def __init__(self, path: Path) -> None:
        from pyarrow import parquet, types

        super().__init__(path)
        self._absolute_path = path.resolve()
        self._lock = Lock()
        self._file: Any = None
        self._table: Any = None
        self.notes: tuple[str, ...] = ()
        if path.is_dir():
            self._table, self.notes = arrow.read_partitioned_table(self._absolute_path)
        elif path.suffix.lower() in arrow.IPC_SUFFIXES:
            self._table = arrow.read_ipc_table(self._absolute_path)
        else:
            self._file = parquet.ParquetFile(self._absolute_path, page_checksum_verification=True)
        schema = self._file.schema_arrow if self._file else self._table.schema
        row_count = self._file.metadata.num_rows if self._file else self._table.num_rows
        self.names: list[str] = schema.names
        # Each entry is a column name, or a dict that describes a range.
        self.pandas_index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.shape = (row_count, len(self.names))
        check_array_header(self.shape, np.dtype(float))
        dtypes = list(map(_get_storage_type, schema.types))
        distinct_dtypes = set(dtypes)
        numeric_dtypes = {
            dtype
            for dtype in distinct_dtypes
            if types.is_integer(dtype) or types.is_floating(dtype)
        }
        self.is_numeric = np.array([dtype in numeric_dtypes for dtype in dtypes])
        self._ordered_indices = [
            index for index, dtype in enumerate(dtypes) if getattr(dtype, "ordered", False)
        ]
        self._has_nested_columns = any(map(types.is_nested, distinct_dtypes))

    def get_span_boundaries(self) -> Indices:
        row_count, column_count = self.shape
        span_width = min(compute_span_width(8 * row_count), _MAX_SPAN_COLUMNS)
        return make_span_boundaries(column_count, span_width)

    def read_arrow_columns(self, column_indices: Sequence[int]) -> list[Any]:
        """Return the columns at `column_indices` as Arrow arrays."""
        if self._table is not None:
            return [self._table.column(index) for index in column_indices]
        with self._lock:
            # A nested column is stored as several physical columns, which shifts later indices.
            if self._has_nested_columns:
                return [self._file.read([self.names[index]]).column(0) for index in column_indices]
            return list(self._file.reader.read_all(column_indices=column_indices).columns)

    def read_span(self, start: int, stop: int) -> Any:
        return self.take(np.arange(start, stop))

    def take(self, column_indices: Indices) -> Floats:
        unique_indices, inverse = np.unique(column_indices, return_inverse=True)
        values = np.full((self.shape[0], len(unique_indices)), np.nan, order="F")
        output_indices = np.flatnonzero(self.is_numeric[unique_indices])
        with wrap_file_errors(self.path):
            columns = self.read_arrow_columns(unique_indices[output_indices].tolist())
            for output_index, column in zip(output_indices, columns, strict=True):
                values[:, output_index] = column.to_numpy()
        return values if np.array_equal(unique_indices, column_indices) else values[:, inverse]

    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        return ParquetSource, (self._absolute_path,)

    def read_ordered_levels(self) -> dict[str, list[str]]:
        """Read the levels of each ordered dictionary column, by its name."""
        return {
            self.names[index]: get_ordered_levels(*self.read_arrow_columns([index]))
            for index in self._ordered_indices
        }

    def get_range_index(self) -> tuple[str, list[str]] | None:
        """Return the name and labels of a pandas RangeIndex, unless it is the default index."""
        row_count = self.shape[0]
        for index in self.pandas_index:
            if isinstance(index, dict):
                labels = range(index["start"], index["stop"], index["step"])
                if len(labels) == row_count and (index["name"] or labels != range(row_count)):
                    return str(index["name"] or ""), list(map(str, labels))
        return None


def _get_storage_type(dtype: Any) -> Any:
    """Return the type that stores an extension type, some of which are not hashable."""
    return getattr(dtype, "storage_type", dtype)


def is_partitioned(directory: Path) -> bool:
    """Return whether `directory` contains one table in several files."""
    return directory.suffix in SUFFIXES or any(arrow.iterate_parts(directory))


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Open the file lazily, unless its features are in rows."""
    if options.features_in_rows:
        return convert_table(read_table(path, options), options)
    source = ParquetSource(path)
    inferred_indices = _find_columns_to_infer(source, options)
    byte_count = 8 * source.shape[0] * len(inferred_indices)
    check_memory(byte_count, "the text columns", "store them as numbers")
    buffer = CellBuffer(1)
    columns = []
    for index in inferred_indices:
        cells, kind, error = _read_cells(source, index, buffer)
        column = ParsedColumn(source.names[index], buffer, cells, options, kind, error)
        columns.append((index, column))
    roles = infer_roles(columns, options, lambda index: f"row {index + 1}", source.pandas_index)
    if range_index := source.get_range_index():
        name, labels = range_index
        roles.range_index = ParsedColumn(name, buffer, buffer.encode_strings(labels), options)
    converted_columns = {
        index: values
        for index, values in roles.values.items()
        if not source.is_numeric[index] or index in roles.levels
    }
    dataset = Dataset(
        OverlaySource(source, converted_columns),
        source.names,
        notes=source.notes,
        ordered_levels=source.read_ordered_levels(),
    )
    return separate_quantifier_summaries(roles.apply_to(dataset))


def read_table(path: Path, options: ReadOptions) -> ParsedTable:
    """Read every cell into memory, with the index columns first."""
    source = ParquetSource(path)
    row_count, column_count = source.shape
    # Up to three float64 copies exist at once.
    byte_count = 3 * 8 * row_count * column_count
    check_memory(byte_count, "transposing this table", "save it with samples in rows")
    column_order = sorted(
        range(column_count), key=lambda index: source.names[index] not in source.pandas_index
    )
    range_index = source.get_range_index()
    index_names = [range_index[0]] if range_index else []
    names = index_names + [source.names[index] for index in column_order]
    header = TableHeader(names, line_number=0, notes=source.notes)
    buffer = CellBuffer(len(header.names), header.find_verbatim_columns(options))
    table = ParsedTable(header, buffer, location_unit="row")
    table.ordered_levels = source.read_ordered_levels()

    grid = np.empty((row_count, len(header.names)))
    grid[:, len(index_names) :] = source.take(np.array(column_order))
    grid[np.isnan(grid)] = np.nan  # R's NA has a NaN payload, which would denote a string.
    if range_index:
        grid[:, 0] = buffer.encode_strings(range_index[1])
    for table_index, source_index in enumerate(column_order, start=len(index_names)):
        if not source.is_numeric[source_index] or table_index in buffer.verbatim_columns:
            cells, kind, error = _read_cells(source, source_index, buffer)
            grid[:, table_index] = cells
            table.declared_kinds[table_index] = kind
            if error:
                table.column_errors[table_index] = error
    table.append_block(grid, first_line_number=1)
    return table


def _find_columns_to_infer(source: ParquetSource, options: ReadOptions) -> list[int]:
    """Return the indices of all columns except those that are certainly numeric features."""
    column_indices = {
        index
        for index, name in enumerate(source.names)
        if not source.is_numeric[index]
        or name in source.pandas_index
        or is_possible_id_name(name)
        or is_unnamed(name)
    }
    if options.has_sheet or is_row_numbering(source.read(0, 1)[:, 0]):
        column_indices.add(0)
    return sorted(column_indices)


def _read_cells(
    source: ParquetSource, index: int, buffer: CellBuffer
) -> tuple[Floats, ValueKind, str]:
    """Return a column's cells, its kind, and an error message if its type is unsupported."""
    (column,) = source.read_arrow_columns([index])
    try:
        values, kind = to_typed_variable(column, f"the column {source.names[index]!r}")
    except InputError as error:
        return np.full(source.shape[0], np.nan), "numbers", f"{error}, or name it in `exclude`"
    if values.dtype != object:
        if "int" not in str(column.type) or not np.any(np.abs(values) >= _MIN_INEXACT_INTEGER):
            return np.where(np.isnan(values), np.nan, values), kind, ""  # clears NaN payloads
        values = to_labels(column.to_pylist())  # Float64 would merge distinct IDs.
    labels, codes = encode_labels(values)
    return np.append(buffer.encode_strings(labels), np.nan)[codes], kind, ""
