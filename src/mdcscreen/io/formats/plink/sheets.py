"""PLINK's phenotype and covariate files: a fast path for numbers, and default column names."""

from itertools import count, islice
from pathlib import Path

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.numeric_text import is_number
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import BYTE_ORDER_MARK
from mdcscreen.io.tables.cells import CellBuffer
from mdcscreen.io.tables.header import TableHeader
from mdcscreen.io.tables.table import ParsedTable

_ID_HEADERS = (["FID", "IID"], ["#FID", "IID"])
# A file without a header must have a known sample among this many first lines.
_MAX_INSPECTED_LINES = 100
# A substring of the file name, and the prefix of default column names. The first match applies.
_COLUMN_PREFIXES = {"eigenvec": "PC", "cov": "COVAR", "": "PHENO"}


def parse_numeric_sheet(
    lines: list[str], options: ReadOptions
) -> tuple[ParsedTable, dict[str, list[str]]] | None:
    """Parse a sheet of FID, IID and numeric columns, or return None for any other layout.

    The IDs are returned separately from the table, which avoids interning one string per sample.
    """
    rows = [line.split(maxsplit=2) for line in lines]
    if len(rows) < 2 or set(map(len, rows)) != {3} or rows[0][:2] not in _ID_HEADERS:
        return None
    names = rows[0][2].split()
    family_ids, individual_ids, value_lines = map(list, zip(*rows[1:], strict=True))
    try:
        block = np.loadtxt(
            (line.replace("NA", "nan") for line in value_lines), comments=None, ndmin=2
        )
    except ValueError:
        return None
    if block.shape[1] != len(names) or not options.categorical.isdisjoint(names):
        return None
    table = ParsedTable(TableHeader(names, line_number=1), CellBuffer(len(names)))
    table.append_block(block, first_line_number=2)
    return table, {"FID": family_ids, "IID": individual_ids}


def infer_missing_header(lines: list[str], path: Path, dataset: Dataset) -> list[str]:
    """Return a header line with PLINK's default names if `lines` lacks one, or else no lines.

    When a header is returned, any byte-order mark is removed from `lines[0]` in place.
    """
    head_lines = filter(str.strip, lines[:_MAX_INSPECTED_LINES])
    rows = [line.lstrip(BYTE_ORDER_MARK).split() for line in head_lines]
    known_ids = set(dataset.full_ids or ())
    is_sample = [len(fields) > 2 and (fields[0], fields[1]) in known_ids for fields in rows]
    if not any(is_sample):
        return []
    first_values = rows[0][2:]
    is_numeric = all(is_number(text) or text == "NA" for text in first_values)
    if not first_values or not (is_sample[0] or is_numeric):
        return []
    prefix = next(prefix for key, prefix in _COLUMN_PREFIXES.items() if key in path.name.lower())
    used_names = {name for name, metadata in dataset.caveats.items() if metadata.sheet_name}
    default_names = (f"{prefix}{number}" for number in count(1))
    unused_names = (name for name in default_names if name not in used_names)
    lines[0] = lines[0].lstrip(BYTE_ORDER_MARK)
    delimiter = "\t" if lines[0].count("\t") == len(rows[0]) - 1 else " "
    return [delimiter.join(["FID", "IID", *islice(unused_names, len(first_values))]) + "\n"]
