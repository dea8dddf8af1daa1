"""GCT 1.2 and 1.3: a version, the dimensions, a header, rows of sample metadata, then features."""

import csv
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.messages import format_names
from mdcscreen.errors import InputError
from mdcscreen.io.formats import delimited
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import open_text
from mdcscreen.io.tables.convert import convert_table
from mdcscreen.io.tables.metadata import add_sample_variables

# The markers of missing sample metadata.
_MISSING_METADATA = frozenset({"na", "-666"})


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read the table into memory, with the rows of sample metadata as variables."""
    with open_text(path, options.encoding) as lines:
        lines.readline()
        feature_count, sample_count, annotation_count, variable_count = _parse_dimensions(
            lines.readline()
        )
        header_line = lines.readline()
        header, *records = csv.reader([header_line, *islice(lines, variable_count)], delimiter="\t")
        sample_fields = slice(1 + annotation_count, 1 + annotation_count + sample_count)
        sample_ids = [name.strip() for name in header[sample_fields]]
        options = replace(
            options, features_in_rows=True, has_sheet=True, sheet_values=[set(sample_ids)]
        )
        table_lines = chain([header_line], lines)
        table = delimited.parse_table(table_lines, options, line_offset=2 + variable_count)
    field_count = sample_fields.stop
    has_declared_width = len(sample_ids) == sample_count and not any(header[field_count:])
    if not has_declared_width or len(table.line_numbers) != feature_count:
        raise InputError(
            f"line 2 declares {feature_count:,} features and {field_count:,} fields, but there are "
            f"{len(table.line_numbers):,} and {len(header):,}; is the file truncated?"
        )
    for line_number, fields in enumerate(records, start=4):
        if len(fields) < field_count:
            raise InputError(f"line {line_number} has {len(fields):,} fields, not {field_count:,}")
    dataset = convert_table(table, options)
    if not records:
        return dataset
    texts_by_name = {fields[0].strip(): fields[sample_fields] for fields in records}
    note = f"Took as sample variables, not features: {format_names(list(texts_by_name))}."
    dataset = replace(dataset, notes=(*dataset.notes, note))
    options = replace(options, missing_values=options.missing_values | _MISSING_METADATA)
    return add_sample_variables(dataset, texts_by_name, sample_ids, options, str(path))


def _parse_dimensions(line: str) -> list[int]:
    """Return the numbers of features, samples, annotation columns and rows of sample metadata."""
    fields = line.split()
    if len(fields) not in (2, 4) or not all(map(str.isdecimal, fields)):
        raise InputError("line 2 of a GCT file must contain the numbers of features and samples")
    counts = list(map(int, fields))
    return counts if len(counts) == 4 else [*counts, 1, 0]  # Version 1.2 has one description.
