"""GEO series matrix files: lines of sample metadata, then a table of probes by samples."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mdcscreen.data.dataset import Dataset
from mdcscreen.errors import InputError
from mdcscreen.io.formats import delimited
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import open_text
from mdcscreen.io.tables.convert import convert_table
from mdcscreen.io.tables.metadata import add_sample_variables

_TABLE_BEGIN = "!series_matrix_table_begin"
_TABLE_END = "!series_matrix_table_end"
# Metadata keys with free text, and the variables that they become.
_FREE_TEXT_VARIABLES = {"!Sample_title": "title", "!Sample_source_name_ch1": "source_name"}
_ID_KEY = "!Sample_geo_accession"
_ROW_COUNT_KEY = "!Sample_data_row_count"
_CHARACTERISTICS_PREFIX = "!Sample_characteristics_"
# All other metadata is unused, and so is not parsed.
_PARSED_KEY_PREFIXES = (*_FREE_TEXT_VARIABLES, _ID_KEY, _ROW_COUNT_KEY, _CHARACTERISTICS_PREFIX)


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read the table into memory, with the sample characteristics as variables."""
    options = replace(options, features_in_rows=True, has_sheet=True, sheet_values=())
    with open_text(path, options.encoding) as stream:
        preamble = list(_iterate_until(stream, _TABLE_BEGIN))
        records = _parse_sample_records(preamble)
        table_lines = _iterate_until(stream, _TABLE_END)
        table = delimited.parse_table(table_lines, options, line_offset=len(preamble) + 1)
        stream.read()  # Gzip verifies its checksum at the end of the stream.
    sample_ids = table.header.names[1:]
    for key, *values in records:
        has_wrong_ids = key == _ID_KEY and values != sample_ids
        if len(values) != len(sample_ids) or has_wrong_ids:
            raise InputError(f"{key} does not match the table's {len(sample_ids):,} samples")
    dataset = convert_table(table, options)
    characteristics = _collect_characteristics(records, len(sample_ids))
    free_text_names = list(_FREE_TEXT_VARIABLES.values())
    return add_sample_variables(
        dataset, characteristics, sample_ids, options, str(path), free_text_names
    )


def _iterate_until(lines: Iterator[str], marker: str) -> Iterator[str]:
    """Yield the lines before the one that starts with `marker`, which must exist."""
    for line in lines:
        if line.startswith(marker):
            return
        yield line
    raise InputError(f"there is no {marker} line; the file is truncated")


def _parse_sample_records(preamble: list[str]) -> list[list[str]]:
    """Return the metadata records: a key, then one value per sample."""
    # A line that does not start with "!" continues a quoted field.
    lines = (
        text.strip("\n").replace("\n", " ") for text in re.split(r"\n(?=!)", "".join(preamble))
    )
    sample_lines = (line for line in lines if line.startswith(_PARSED_KEY_PREFIXES))
    records = list(csv.reader(sample_lines, delimiter="\t"))
    row_counts = [set(values) for key, *values in records if key == _ROW_COUNT_KEY]
    if row_counts == [{"0"}]:
        raise InputError("this series stores its values in supplementary files; read those")
    return records


def _collect_characteristics(records: list[list[str]], sample_count: int) -> dict[str, list[str]]:
    """Return each variable's text for each sample.

    Every field is parsed as "name: value". One record can mix names, because GEO shifts a sample's
    remaining characteristics up when one is absent.
    """
    characteristics: dict[str, list[str]] = defaultdict(lambda: [""] * sample_count)
    for key, *fields in records:
        if key in _FREE_TEXT_VARIABLES:
            characteristics[_FREE_TEXT_VARIABLES[key]] = fields
        elif key.startswith(_CHARACTERISTICS_PREFIX):
            channel_suffix = "" if key.endswith("ch1") else f" ({key[-3:]})"
            for index, field in enumerate(fields):
                if not field.strip():
                    continue
                name, value = field.split(":", 1) if ":" in field else ("characteristics", field)
                texts = characteristics[name.strip() + channel_suffix]
                texts[index] += ("; " if texts[index] else "") + value.strip()
    return characteristics
