"""Parse a batch of regular lines with PyArrow's string kernels.

All fields form one array, because Arrow's CSV reader has a cost per column that dominates in a wide
file. Arrays are exchanged as buffers, because `pyarrow.array` and `to_numpy` import pandas.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from mdcscreen.io.conventions import MISSING_MARKERS
from mdcscreen.io.tables.cells import CellBuffer, swap_commas_and_periods
from mdcscreen.numerics.arrays import Array, Floats

# Replaces a delimiter within a quoted field until the line is split.
_ESCAPED_DELIMITER = "\0"


def parse_regular_batch(lines: list[str], delimiter: str, cells: CellBuffer) -> Floats | None:
    """Return a row of cells for each line, or None if the batch is irregular.

    A batch is regular if each line is one complete row with a number, and with strings only in
    `cells.verbatim_columns`. Those strings are interned in `cells`, but no row is appended.
    """
    if cells.verbatim_row_names or any(_ESCAPED_DELIMITER in line for line in lines):
        return None
    lines = [_remove_quotes(line, delimiter) if '"' in line else line for line in lines]
    if any('"' in line for line in lines):
        return None
    if cells.has_decimal_comma:
        lines = list(map(swap_commas_and_periods, lines))
    rows = _split_lines(
        lines, swap_commas_and_periods(delimiter) if cells.has_decimal_comma else delimiter
    )
    if np.any(np.diff(np.from_dlpack(rows.offsets)) != cells.column_count):
        return None

    fields = rows.flatten()
    is_verbatim = np.full((len(lines), cells.column_count), False)
    is_verbatim[:, cells.verbatim_columns] = True
    block = _parse_numbers(fields, is_verbatim)
    if block is None or np.isnan(block).all(axis=1).any():
        return None
    texts: Iterable[str] = _filter_array(fields, is_verbatim).to_pylist()
    if cells.has_decimal_comma:
        texts = map(swap_commas_and_periods, texts)
    pool = cells.string_pool
    block[is_verbatim] = [pool[text.replace(_ESCAPED_DELIMITER, delimiter)] for text in texts]
    return block


def _remove_quotes(line: str, delimiter: str) -> str:
    """Unquote each field that is quoted as a whole, and escape the delimiters within it."""
    separator = re.escape(delimiter)
    # The opening quote precedes the lookbehind, so that the search skips from quote to quote.
    pattern = rf'"(?<![^{separator}]")([^"\n]*)"(?![^{separator}\n])'
    return re.sub(
        pattern, lambda match: match[1].replace(delimiter, _ESCAPED_DELIMITER) or "NA", line
    )


def _split_lines(lines: list[str], delimiter: str) -> Any:
    """Return an Arrow array with a list of fields for each line."""
    from pyarrow import compute

    if delimiter == " ":
        return compute.ascii_split_whitespace(_to_string_array(map(str.strip, lines)))
    return compute.split_pattern(_to_string_array(line.rstrip("\n") for line in lines), delimiter)


def _parse_numbers(fields: Any, is_skipped: Array) -> Floats | None:
    """Parse `fields` to the shape of `is_skipped`. Return None if any other field is a string."""
    import pyarrow as pa
    from pyarrow import compute

    fields = compute.ascii_trim(fields, " ")
    is_marker = compute.is_in(fields, _to_string_array(MISSING_MARKERS)).cast(pa.uint8())
    is_numeral = (np.from_dlpack(is_marker).reshape(is_skipped.shape) == 0) & ~is_skipped
    try:
        numbers = _filter_array(fields, is_numeral).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    block = np.full(is_skipped.shape, np.nan)
    block[is_numeral] = np.frombuffer(numbers.buffers()[1] or b"", count=len(numbers))
    return block


def _to_string_array(texts: Iterable[str]) -> Any:
    import pyarrow as pa

    encoded_texts = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded_texts)], dtype=np.int64)
    buffers = (pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded_texts)))
    return pa.LargeStringArray.from_buffers(len(encoded_texts), *buffers)


def _filter_array(values: Any, is_kept: Array) -> Any:
    import pyarrow as pa

    bitmap = pa.py_buffer(np.packbits(is_kept, bitorder="little"))
    return values.filter(pa.Array.from_buffers(pa.bool_(), is_kept.size, [None, bitmap]))
