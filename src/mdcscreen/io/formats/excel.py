"""Excel and OpenDocument workbooks.

python-calamine decodes the cells. It reports neither formulas nor the merged ranges of .ods files,
so those are detected in the workbook's XML.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.messages import format_names
from mdcscreen.data.numeric_text import find_numeric_text_error, is_number
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError, create_unknown_name_error, import_optional_dependency
from mdcscreen.io.conventions import MISSING_MARKERS
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import CellBuffer
from mdcscreen.io.tables.convert import convert_table
from mdcscreen.io.tables.header import NumberedRow, find_header, is_blank
from mdcscreen.io.tables.table import ParsedTable

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The header is searched for in this many rows that are not blank.
_HEAD_ROW_COUNT = 30
# The largest worksheet is the default if it has more than this many times the cells of any other.
# Heuristic: it passes over a cover or a legend, but not another cohort or time point.
_MIN_WORKSHEET_SIZE_RATIO = 2
# A cell with a formula. Groups: column letters, row number, attributes, cached value.
_FORMULA_PATTERN = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*))?'
)

CellValues = list[list[Any]]  # by row, as python-calamine returns them


def is_workbook(path: Path) -> bool:
    """Return whether `path` has the suffix of a workbook."""
    return path.suffix.lower() in SUFFIXES


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read `options.worksheet`, or else the largest visible worksheet, into memory."""
    return convert_table(read_table(path, options), options)


def read_table(path: Path, options: ReadOptions) -> ParsedTable:
    """Read the header and the cells of that worksheet, without inferring the columns' roles."""
    worksheets = _load_worksheets(path, options)
    worksheet = _select_worksheet(worksheets, options)
    values = worksheet.to_python()  # the used range, which starts at these zero-based offsets
    row_offset, column_offset = worksheet.start
    header = find_header(list(islice(_format_rows(values, row_offset), _HEAD_ROW_COUNT)), options)
    if len(worksheets) > 1:
        note = f"Read {worksheet.name!r}, the largest of {len(worksheets)} worksheets."
        header = replace(header, notes=(note, *header.notes))

    data_values = values[header.line_number - row_offset :]
    merged_ranges = _get_merged_ranges(path, worksheet)
    _fill_merged_ranges(data_values, merged_ranges, (header.line_number, column_offset))
    label_indices = (
        [] if options.features_in_rows else _find_numeral_label_columns(data_values, options)
    )
    verbatim_columns = {*header.find_verbatim_columns(options), *label_indices}
    table = ParsedTable(header, CellBuffer(len(header.names), verbatim_columns))
    for index in label_indices:
        table.declared_kinds.setdefault(index, "text")
    table.append_rows(_format_rows(data_values, header.line_number))
    uncached_formulas = _find_uncached_formulas(path, worksheet.name, header.line_number)
    for worksheet_column, address in uncached_formulas.items():
        if 0 <= (index := worksheet_column - column_offset) < len(header.names):
            table.column_errors[index] = (
                f"the formula in {address} has no saved value; open the workbook and save it"
            )
    return table


def _load_worksheets(path: Path, options: ReadOptions) -> list[Any]:
    """Load `options.worksheet`, even if hidden, or else the visible worksheets with any cell."""
    calamine = import_optional_dependency("python_calamine", "excel")
    load_merged_cells = path.suffix.lower() != ".ods"
    with calamine.CalamineWorkbook.from_path(path) as workbook:
        if options.worksheet is None:
            names = [
                metadata.name
                for metadata in workbook.sheets_metadata
                if metadata.visible == calamine.SheetVisibleEnum.Visible
                and metadata.typ == calamine.SheetTypeEnum.WorkSheet
                and metadata.name != options.skipped_worksheet
            ]
        elif options.worksheet in workbook.sheet_names:
            names = [options.worksheet]
        else:
            raise create_unknown_name_error("`worksheet`", options.worksheet, workbook.sheet_names)
        worksheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells) for name in names
        ]
    worksheets = [worksheet for worksheet in worksheets if worksheet.height]
    if not worksheets:
        raise InputError(f"the {'worksheet' if options.worksheet else 'workbook'} is empty")
    return worksheets


def _select_worksheet(worksheets: list[Any], options: ReadOptions) -> Any:
    """Return the largest worksheet. Raise if another has a similar number of cells."""
    cell_counts = [worksheet.height * worksheet.width for worksheet in worksheets]
    candidates = [
        worksheet
        for worksheet, cell_count in zip(worksheets, cell_counts, strict=True)
        if _MIN_WORKSHEET_SIZE_RATIO * cell_count >= max(cell_counts)
    ]
    if len(candidates) > 1:
        names = format_names([worksheet.name for worksheet in candidates])
        advice = ", or save the sample sheet as a file of its own" if options.is_sheet else ""
        raise InputError(
            f"the worksheets {names} have similar sizes; name one in `worksheet`{advice}"
        )
    return candidates[0]


def _format_rows(values: CellValues, row_offset: int) -> Iterator[NumberedRow]:
    """Yield the one-based row number and the text fields of each row that is not blank."""
    for row_number, row in enumerate(values, start=row_offset + 1):
        fields = list(map(_format_cell, row))
        if not is_blank(fields):
            yield row_number, fields


def _format_cell(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"{value / timedelta(days=1):f} days" if value.microseconds else str(value)
    return value.isoformat() if isinstance(value, date | time) else format_label(value)


def _find_numeral_label_columns(values: CellValues, options: ReadOptions) -> list[int]:
    """Return the indices of the text columns whose labels, such as 01 and 001, parse as numbers."""
    # If the workbook stores every cell as text, only a leading zero indicates a label.
    has_numeric_cells = any(isinstance(value, float) for row in values for value in row)
    numeral_pattern = re.compile(r"\d+" if has_numeric_cells else r"0\d+")
    column_indices = []
    for index, column in enumerate(zip(*values, strict=True)):
        if set(map(type, column)) != {str}:
            continue
        labels = sorted(
            {text.strip() for text in column} - MISSING_MARKERS - options.missing_values
        )
        has_decimals = any("." in label and is_number(label) for label in labels)
        if (
            not has_decimals
            and any(map(numeral_pattern.fullmatch, labels))
            and not find_numeric_text_error(labels, "", len(column))
        ):
            column_indices.append(index)
    return column_indices


def _get_merged_ranges(path: Path, worksheet: Any) -> Any:
    """Return the zero-based (row, column) of the first and last cell of each merged range."""
    if path.suffix.lower() != ".ods":
        return worksheet.merged_cell_ranges
    from zipfile import ZipFile

    with ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError("cells merged across rows are not supported in .ods; save it as .xlsx")
    return []


def _fill_merged_ranges(values: CellValues, merged_ranges: Any, origin: tuple[int, int]) -> None:
    """Copy each merged range's value to all its cells. `values` starts at the cell `origin`."""
    row_offset, column_offset = origin
    for (first_row, first_column), (last_row, last_column) in merged_ranges:
        row_index = first_row - row_offset
        column_index = first_column - column_offset
        if 0 <= row_index < len(values) and 0 <= column_index < len(values[0]):
            value = values[row_index][column_index]
            column_slice = slice(column_index, last_column - column_offset + 1)
            for row in values[row_index : last_row - row_offset + 1]:
                row[column_slice] = [value] * len(row[column_slice])


def _find_uncached_formulas(path: Path, worksheet_name: str, header_row: int) -> dict[int, str]:
    """Map a worksheet column's index to its first formula after `header_row` without a value."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return {}
    workbook_xml, worksheet_xml = _read_xml_parts(path, worksheet_name)
    formulas = _FORMULA_PATTERN.findall(worksheet_xml)
    # XlsxWriter caches 0 for every formula, and requests a recalculation on load.
    cached_values = {value for *_, value in formulas}
    has_placeholders = b'fullCalcOnLoad="1"' in workbook_xml and cached_values == {b"0"}
    addresses: dict[int, str] = {}
    for letters, row_number, attributes, value in formulas:
        has_value = value or b't="str"' in attributes  # A string result can be empty.
        if int(row_number) > header_row and (has_placeholders or not has_value):
            addresses.setdefault(_to_column_index(letters), (letters + row_number).decode())
    return addresses


def _read_xml_parts(path: Path, worksheet_name: str) -> tuple[bytes, bytes]:
    """Return the XML of the workbook and of one worksheet; empty for a nonstandard archive."""
    from xml.etree.ElementTree import fromstring
    from zipfile import ZipFile

    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b"", b""
        workbook_xml = archive.read("xl/workbook.xml")
        entries = fromstring(workbook_xml).iterfind(".//{*}sheet")
        (entry,) = (entry for entry in entries if entry.get("name") == worksheet_name)
        relationship_id = next(value for key, value in entry.items() if key.endswith("}id"))
        relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(
            relationship.attrib["Target"]
            for relationship in relationships
            if relationship.get("Id") == relationship_id
        )
        return workbook_xml, archive.read(target[1:] if target[0] == "/" else f"xl/{target}")


def _to_column_index(letters: bytes) -> int:
    """Convert column letters, a bijective base-26 numeral, to a zero-based index."""
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + letter - ord("A") + 1
    return column_number - 1
