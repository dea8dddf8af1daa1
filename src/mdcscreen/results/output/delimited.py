"""Tables as CSV or TSV text, with floats in their shortest exact form and text escaped.

Arrow formats the numbers and joins the cells. Its own CSV writer is not used, because it writes
1.0 as 1, and quotes either every text cell or none. Arrays are built from buffers, because
`pyarrow.array` imports pandas where it is installed, which takes longer than a typical table.
"""

import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO

import numpy as np
import pyarrow
import pyarrow.compute

from mdcscreen.numerics.arrays import Array
from mdcscreen.results.output.text import escape_control_characters

# Text that a spreadsheet evaluates: it starts with = or @, or with a sign unless it is a number.
FORMULA_PATTERN = re.compile(r"\s*(?:[=@]|[+-](?![\d.]+$))")
# Matches every line that `FORMULA_PATTERN` matches, and is faster.
FORMULA_LINE_START = re.compile(r"\n[ =@+-]")
# About half of the work holds the GIL, so further threads would only wait.
THREAD_COUNT = 2
# Integers that are stored as floats so that they can be NaN.
COUNT_FIELDS = ("n",)
TEXT_TYPE = pyarrow.large_string()


def write_delimited(
    file: IO[bytes], header: Iterable[str], batches: Iterable[Mapping[str, Array]], delimiter: str
) -> None:
    """Write `header` and then `batches` of rows, each of which has arrays by field name."""
    names = (_escape_cell(name, delimiter) for name in header)
    file.write(f"{delimiter.join(names)}\n".encode())
    format_batch = partial(_format_batch, delimiter=delimiter)
    with ThreadPoolExecutor(THREAD_COUNT) as threads:
        for lines in threads.map(format_batch, batches, buffersize=THREAD_COUNT):
            file.write(lines)


def _format_batch(fields: Mapping[str, Array], delimiter: str) -> memoryview:
    """Format at least one row as lines of UTF-8 text."""
    *leading_fields, last_field = (
        _format_field(name, cells, delimiter) for name, cells in fields.items()
    )
    terminated_field = _join_cells([last_field, _create_scalar("")], "\n")
    lines = _join_cells([*leading_fields, terminated_field], delimiter)
    _, offsets, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _format_field(name: str, cells: Array, delimiter: str) -> pyarrow.Array:
    if cells.dtype == bool:
        return _split_lines("False\nTrue").take(_convert_numbers(cells.view(np.uint8)))
    if cells.dtype.kind not in "iuf":
        return _format_text(cells, delimiter)
    texts = _convert_numbers(cells).cast(TEXT_TYPE)
    # Without ".0", a reader would take a field of whole floats for integers.
    if cells.dtype.kind == "f" and name not in COUNT_FIELDS and (cells == np.rint(cells)).any():
        is_whole = pyarrow.compute.ascii_is_decimal(pyarrow.compute.ascii_ltrim(texts, "-"))
        return pyarrow.compute.if_else(
            is_whole, _join_cells([texts, _create_scalar("0")], "."), texts
        )
    return texts


def _format_text(cells: Array, delimiter: str) -> pyarrow.Array:
    texts = cells.tolist()
    try:
        joined = "\n".join(texts)
    except TypeError:  # some cells are not strings
        texts = ["" if cell is None or cell != cell else str(cell) for cell in texts]
        joined = "\n".join(texts)
    # One check of all the text is much faster than escaping each cell.
    is_printable = joined.count("\n") == len(texts) - 1 and joined.replace("\n", " ").isprintable()
    needs_quotes = delimiter in joined or '"' in joined
    if not is_printable or needs_quotes or FORMULA_LINE_START.search(f"\n{joined}"):
        joined = "\n".join(_escape_cell(text, delimiter) for text in texts)
    return _split_lines(joined)


def _escape_cell(cell: str, delimiter: str) -> str:
    """Escape control characters, prefix a formula with an apostrophe, and quote as in RFC 4180."""
    text = escape_control_characters(cell)
    if FORMULA_PATTERN.match(text):
        text = f"'{text}"
    if delimiter in text or '"' in text:
        return '"{}"'.format(text.replace('"', '""'))
    return text


def _join_cells(fields: list[pyarrow.Array | pyarrow.Scalar], separator: str) -> pyarrow.Array:
    """Join the cells of each row. A null cell is empty."""
    return pyarrow.compute.binary_join_element_wise(
        *fields, _create_scalar(separator), null_handling="replace"
    )


def _convert_numbers(cells: Array) -> pyarrow.Array:
    """Convert integers or floats to an Arrow array in which NaN is null."""
    values = np.ascontiguousarray(cells, cells.dtype.newbyteorder("="))
    validity = np.packbits(~np.isnan(values), bitorder="little")
    buffers = [pyarrow.py_buffer(validity), pyarrow.py_buffer(values)]
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(values.dtype), len(values), buffers)


def _split_lines(text: str) -> pyarrow.Array:
    lines = pyarrow.compute.split_pattern(_create_scalar(text), "\n")
    return lines.values


def _create_scalar(text: str) -> pyarrow.Scalar:
    encoded = text.encode()
    offsets = np.array([0, len(encoded)], np.int64)
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(encoded)]
    return pyarrow.Array.from_buffers(TEXT_TYPE, 1, buffers)[0]
