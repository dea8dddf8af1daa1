"""Add the columns of a sample sheet to a dataset as variables."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mdcscreen.data.dataset import Dataset, VariableMetadata
from mdcscreen.data.messages import format_names
from mdcscreen.io.conventions import PLINK_MISSING_CODE
from mdcscreen.io.formats.plink.samples import ID_FIELDS, decode_phenotype
from mdcscreen.io.sheets.matching import SampleMatch, match_samples
from mdcscreen.io.sheets.sheet import SampleSheet
from mdcscreen.io.tables.columns import ParsedColumn
from mdcscreen.numerics.arrays import Array

# -9 is presumed to be PLINK's missing code if no other value is this close to it. Heuristic: a
# measurement that reaches -9 usually has neighboring values.
_MISSING_CODE_ISOLATION = 5


def join_sheet(dataset: Dataset, sheet: SampleSheet) -> Dataset:
    """Left-join `sheet` to `dataset`. Its variables replace those of the data file itself."""
    file_name = sheet.path.name
    match = match_samples(dataset, sheet)
    variables, caveats = _extract_variables(dataset, sheet, match)

    notes = [f"{file_name}: {note}" for note in sheet.table.header.notes] + match.notes
    replaced_names = {
        name
        for name in dataset.variables.keys() & variables.keys()
        if not dataset.caveats.get(name, VariableMetadata()).sheet_name
    }
    if reported_names := sorted(replaced_names - {match.key_name, "SID"}):
        notes.append(f"Took {format_names(reported_names)} from {file_name}, not from the data.")
    remaining_variables = {
        name: values for name, values in dataset.variables.items() if name not in replaced_names
    }
    ordered_levels = {**dataset.ordered_levels, **sheet.table.ordered_levels}
    dataset = replace(
        dataset,
        variables=remaining_variables,
        ordered_levels=ordered_levels,
        notes=(*dataset.notes, *notes),
    )
    return dataset.merge_variables(variables, caveats, file_name)


def _extract_variables(
    dataset: Dataset, sheet: SampleSheet, match: SampleMatch
) -> tuple[dict[str, Array], dict[str, VariableMetadata]]:
    """Return the sheet's variables in the row order of `dataset`, and their metadata."""
    row_indices = match.sheet_row_indices
    name_counts = Counter(column.name for column in sheet.columns)
    variables = {}
    caveats = {}
    for column in sheet.columns:
        name = column.name
        if not name or (dataset.full_ids and name.upper() in sheet.plink_ids):
            continue
        values = column.to_variable()
        values = np.where(row_indices < 0, np.array(None, values.dtype), values[row_indices])
        metadata = VariableMetadata()
        is_id = name == match.key_name or (sheet.plink_ids and name in ID_FIELDS)
        if not is_id:
            values, metadata = _decode_variable(values, column, sheet, dataset)
        if name_counts[name] > 1:
            error = f"{sheet.path}: more than one column is named {name!r}; rename them"
            metadata = VariableMetadata(error=error)
        variables[name] = values
        caveats[name] = replace(metadata, sheet_name=sheet.path.name)
    return variables, caveats


def _decode_variable(
    values: Array, column: ParsedColumn, sheet: SampleSheet, dataset: Dataset
) -> tuple[Array, VariableMetadata]:
    """Apply PLINK's codes where they are defined, and record any error for when it is used.

    `values` is `column` on the rows of `dataset`. Only those rows determine the coding.
    """
    metadata = VariableMetadata(" ".join(column.format_notes()))
    if sheet.plink_ids:
        values, plink_metadata = decode_phenotype(column.name, values)
        metadata = replace(plink_metadata, note=plink_metadata.note or metadata.note)
    elif dataset.full_ids and _has_isolated_missing_code(values):
        metadata = VariableMetadata(
            error=f"{sheet.path}: {column.name!r} contains -9; write NA if it is missing, or name "
            "the ID column IID as PLINK does"
        )
    if not column.is_id_column() and (error := column.find_error(sheet.table.format_location)):
        metadata = VariableMetadata(error=f"{sheet.path}: {error}")
    return values, metadata


def _has_isolated_missing_code(values: Array) -> bool:
    if values.dtype == object:
        return False
    is_near_code = np.abs(values - PLINK_MISSING_CODE) < _MISSING_CODE_ISOLATION
    return set(values[is_near_code]) == {PLINK_MISSING_CODE}
