"""Convert a parsed table to a dataset."""

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.messages import format_names
from mdcscreen.errors import InputError
from mdcscreen.io.conventions import PLINK_MISSING_CODE
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import find_string_columns
from mdcscreen.io.tables.columns import ParsedColumn, is_row_numbering
from mdcscreen.io.tables.metadata import separate_quantifier_summaries
from mdcscreen.io.tables.roles import infer_roles
from mdcscreen.io.tables.summaries import find_summary_row
from mdcscreen.io.tables.table import ParsedTable
from mdcscreen.io.tables.transposed import convert_transposed_table


def convert_table(table: ParsedTable, options: ReadOptions) -> Dataset:
    """Infer the role of each column. The dataset reuses and overwrites the table's cells."""
    first_column = table.parse_column(0, options)
    has_row_labels = first_column.has_strings or (
        first_column.is_unique and first_column.is_integer()
    )
    if table.header.lacks_index_name and not has_row_labels:
        raise InputError(
            "the header is one field short, but the first column does not contain row labels; "
            "add the missing name"
        )
    if options.features_in_rows:
        return separate_quantifier_summaries(convert_transposed_table(table, options))

    _check_no_summary_row(table, first_column, options)
    empty_indices = table.find_empty_columns()
    notes = table.header.notes + _mask_plink_missing_codes(table)
    inferred_indices = sorted(_find_columns_to_infer(table).difference(empty_indices))
    columns = ((index, table.parse_column(index, options)) for index in inferred_indices)
    roles = infer_roles(columns, options, table.format_location)
    names = [name or f"column {index + 1}" for index, name in enumerate(table.header.names)]
    dataset = roles.apply_to(Dataset(roles.build_source(table.get_grid()), names, notes=notes))
    # Dropping the ID columns has shifted the indices after them.
    dataset = dataset.drop_columns(
        [index - sum(id_index < index for id_index in roles.id_columns) for index in empty_indices]
    )
    return separate_quantifier_summaries(dataset)


def _check_no_summary_row(
    table: ParsedTable, first_column: ParsedColumn, options: ReadOptions
) -> None:
    has_labels = first_column.has_strings and not options.has_override(first_column.name)
    labels = first_column.to_texts() if has_labels else []
    row_index = find_summary_row(table.get_grid(), labels)
    if row_index is not None:
        subject = repr(labels[row_index]) if labels and labels[row_index] else "this"
        raise InputError(
            f"{table.format_location(row_index)}: {subject} looks like a summary row; remove all "
            "summary rows"
        )


def _find_columns_to_infer(table: ParsedTable) -> set[int]:
    """Return the indices of all columns except those that are certainly numeric features."""
    grid = table.get_grid()
    column_indices = {
        *find_string_columns(grid).tolist(),
        *table.cells.verbatim_columns,
        *table.column_errors,
        *table.declared_kinds,
    }
    if is_row_numbering(grid[:, 0]):
        column_indices.add(0)
    return column_indices


def _mask_plink_missing_codes(table: ParsedTable) -> tuple[str, ...]:
    """In a table exported by PLINK, replace the missing codes by NaN. Return the notes."""
    if table.header.plink_id_count < 2:
        return ()
    grid = table.get_grid()
    names = table.header.names
    is_missing = grid == PLINK_MISSING_CODE
    if "PHENOTYPE" in names:
        phenotype_index = names.index("PHENOTYPE")
        phenotypes = grid[:, phenotype_index]
        codes = set(phenotypes[~np.isnan(phenotypes)])
        if 2 in codes and codes <= {PLINK_MISSING_CODE, 0, 1, 2}:  # case-control coding
            is_missing[:, phenotype_index] |= phenotypes == 0
    grid[is_missing] = np.nan
    masked_names = [names[index] for index in np.flatnonzero(is_missing.any(axis=0))]
    note = f"Read PLINK's codes for a missing value in {format_names(masked_names)}."
    return (note,) if masked_names else ()
