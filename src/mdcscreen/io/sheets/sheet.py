"""Read a sample sheet."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.errors import InputError
from mdcscreen.io.formats import delimited
from mdcscreen.io.formats.plink.sheets import infer_missing_header, parse_numeric_sheet
from mdcscreen.io.formats.registry import DELIMITED, detect_format
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import open_text
from mdcscreen.io.tables.columns import ParsedColumn
from mdcscreen.io.tables.table import ParsedTable


@dataclass(frozen=True)
class SampleSheet:
    """A sheet's columns, not yet matched to a dataset.

    `plink_ids` has the values of FID and IID, or of IID alone, if the sheet is keyed by them.
    Otherwise it is empty.
    """

    path: Path
    table: ParsedTable
    columns: list[ParsedColumn]
    plink_ids: dict[str, list[str]]


def read_sheet(path: Path, options: ReadOptions, dataset: Dataset | None = None) -> SampleSheet:
    """Read a sheet for `dataset`. The header is optional if that is a PLINK fileset."""
    options = replace(options, features_in_rows=False, is_sheet=True)
    plink_dataset = dataset if dataset and dataset.full_ids else None
    with wrap_file_errors(path):
        table, plink_ids = _read_sheet_table(path, options, plink_dataset)
        columns = [table.parse_column(index, options) for index in range(table.cells.column_count)]
    if not plink_ids and (plink_dataset or table.header.plink_id_count):
        plink_ids = _extract_plink_ids(columns)
    return SampleSheet(path, table, columns, plink_ids)


def _read_sheet_table(
    path: Path, options: ReadOptions, plink_dataset: Dataset | None
) -> tuple[ParsedTable, dict[str, list[str]]]:
    """Return the table, and PLINK's ID columns if they were parsed separately from it."""
    file_format = detect_format(path)
    if file_format.read_table is None:
        raise InputError("`samples` must be delimited text, Excel or Parquet")
    if plink_dataset is None or file_format is not DELIMITED:
        return file_format.read_table(path, options), {}
    with open_text(path, options.encoding) as stream:
        lines = list(stream)
    added_lines = infer_missing_header(lines, path, plink_dataset)
    if numeric_sheet := parse_numeric_sheet(added_lines + lines, options):
        return numeric_sheet
    table = delimited.parse_table(chain(added_lines, lines), options, line_offset=-len(added_lines))
    return table, {}


def _extract_plink_ids(columns: list[ParsedColumn]) -> dict[str, list[str]]:
    columns_by_name = {column.name.upper(): column for column in columns}
    if "IID" not in columns_by_name:
        return {}
    id_names = [name for name in ("FID", "IID") if name in columns_by_name]
    return {name: columns_by_name[name].to_texts() for name in id_names}
