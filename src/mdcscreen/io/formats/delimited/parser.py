"""Parse delimited text in one pass.

The first lines determine the dialect, the header and the text columns. PyArrow parses the
remaining lines in batches. An irregular batch goes through the `csv` module, as the first lines do,
which accepts a string in any cell and tracks line numbers for error messages.
"""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.disk import check_memory
from mdcscreen.errors import InputError
from mdcscreen.io.formats.delimited.batches import parse_regular_batch
from mdcscreen.io.formats.delimited.dialect import (
    detect_delimiter,
    has_decimal_commas,
    normalize_plink_header,
)
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import BYTE_ORDER_MARK, STANDARD_INPUT, open_text
from mdcscreen.io.tables.cells import CellBuffer, find_string_columns
from mdcscreen.io.tables.convert import convert_table
from mdcscreen.io.tables.header import NumberedRow, find_header
from mdcscreen.io.tables.table import ParsedTable

# Larger batches amortize the parser call, but one irregular line slows its whole batch.
BATCH_CHARACTERS = 2**19
# The head, from which the layout is inferred, has at least this many characters and data lines.
HEAD_CHARACTERS = 2**17
MIN_HEAD_LINES = 8


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read the whole file into memory."""
    return convert_table(read_table(path, options), options)


def read_table(path: Path, options: ReadOptions) -> ParsedTable:
    """Read the header and the cells, without inferring the columns' roles."""
    with open_text(path, options.encoding) as lines:
        file_size = 0 if path == STANDARD_INPUT else path.stat().st_size
        return parse_table(lines, options, file_size=file_size)


def parse_table(
    lines: Iterator[str], options: ReadOptions, line_offset: int = 0, file_size: int = 0
) -> ParsedTable:
    """Parse all remaining `lines`.

    Parameters
    ----------
    line_offset
        The number of lines in the file before `lines`.
    file_size
        The size in bytes, or 0 if unknown. It detects early that a table cannot fit in memory.
    """
    head_lines = _read_head(lines)
    delimiter = detect_delimiter(head_lines)
    normalize_plink_header(head_lines, delimiter)
    head_rows = list(_split_rows(head_lines, lines, delimiter, line_offset))
    table = _parse_head(head_rows, delimiter, options)
    cells = table.cells
    cells.verbatim_columns = tuple({*cells.verbatim_columns, *_classify_string_columns(cells)[0]})

    line_number = head_rows[-1][0]
    line_length = max(map(len, head_lines[-MIN_HEAD_LINES:]))
    while batch := list(islice(lines, BATCH_CHARACTERS // line_length + 1)):
        estimated_row_count = max(len(table.line_numbers), file_size // line_length)
        byte_count = 8 * estimated_row_count * cells.column_count
        check_memory(byte_count, "this table", "convert it to Parquet or Zarr")
        block = parse_regular_batch(batch, delimiter, cells)
        if block is None:
            line_number = table.append_rows(_split_rows(batch, lines, delimiter, line_number))
        else:
            table.append_block(block, line_number + 1)
            line_number += len(batch)
    table.note_skipped_comments()
    return table


def _read_head(lines: Iterator[str]) -> list[str]:
    head_lines = []
    character_count = 0
    for line in lines:
        head_lines.append(line)
        if line.strip() and not line.startswith("#"):
            character_count += min(len(line), HEAD_CHARACTERS // MIN_HEAD_LINES)
        if character_count >= HEAD_CHARACTERS:
            break
    if head_lines:
        head_lines[0] = head_lines[0].removeprefix(BYTE_ORDER_MARK)
        if head_lines[0].startswith("##fileformat=VCF"):
            raise InputError("VCF is not supported; convert it with plink2 --vcf FILE --make-pgen")
        if "\0" in head_lines[0]:
            raise InputError("the file is not text, or it needs an `encoding` such as utf-16")
    return head_lines


def _parse_head(rows: list[NumberedRow], delimiter: str, options: ReadOptions) -> ParsedTable:
    """Find the header and the decimal separator, and return a table of the data in `rows`."""
    header = find_header(rows, options)
    data_rows = [(number, fields) for number, fields in rows if number > header.line_number]
    has_decimal_comma = has_decimal_commas(data_rows, delimiter)
    if has_decimal_comma:
        header = replace(header, notes=(*header.notes, "Read commas in numbers as decimal marks."))
    verbatim_row_names = options.categorical if options.features_in_rows else ()

    def build_table(verbatim_columns: Iterable[int]) -> ParsedTable:
        cells = CellBuffer(
            len(header.names), verbatim_columns, has_decimal_comma, verbatim_row_names
        )
        table = ParsedTable(header, cells)
        table.append_rows(data_rows)
        return table

    table = build_table(header.find_verbatim_columns(options))
    if options.features_in_rows:
        return table
    # Among labels such as A1, the numerals 01 and 001 are distinct, so parse them again as text.
    _, mixed_indices = _classify_string_columns(table.cells)
    label_indices = [
        index for index in mixed_indices if table.parse_column(index, options).has_strings
    ]
    return build_table({*table.cells.verbatim_columns, *label_indices}) if label_indices else table


def _classify_string_columns(cells: CellBuffer) -> tuple[list[int], list[int]]:
    """Return the indices of the columns with strings and no numbers, and of those with both."""
    grid = cells.get_grid()
    column_indices = find_string_columns(grid)
    has_numbers = ~np.isnan(grid[:, column_indices]).all(axis=0)
    return column_indices[~has_numbers].tolist(), column_indices[has_numbers].tolist()


def _split_rows(
    batch: list[str], remaining_lines: Iterator[str], delimiter: str, line_offset: int
) -> Iterator[NumberedRow]:
    """Split `batch` into fields. If it ends inside quotes, continue in `remaining_lines`."""
    lines: Iterable[str] = chain(batch, remaining_lines)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while (consumed_count := reader.line_num) < len(batch):
        try:
            fields = next(reader)
        except csv.Error as error:
            raise InputError(
                f"line {line_offset + consumed_count + 1}: a quote is not closed where its field "
                f"ends ({error}); is the file truncated?"
            ) from None
        yield line_offset + reader.line_num, fields
