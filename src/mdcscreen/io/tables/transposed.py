"""Convert a table with features in rows: its columns are samples and feature annotations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.data.dataset import Dataset, Layout
from mdcscreen.data.messages import format_names
from mdcscreen.errors import InputError
from mdcscreen.io.conventions import CHROMOSOME_COLUMN_NAMES
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import find_string_columns
from mdcscreen.io.tables.columns import ParsedColumn, is_possible_id_name, is_unnamed
from mdcscreen.io.tables.roles import ColumnRoles
from mdcscreen.io.tables.summaries import find_summary_row
from mdcscreen.io.tables.table import ParsedTable
from mdcscreen.numerics.arrays import Array, Floats


def convert_transposed_table(table: ParsedTable, options: ReadOptions) -> Dataset:
    """Separate the annotation columns from the sample columns, and transpose the latter."""
    annotation_indices = _find_annotation_columns(table, options)
    empty_indices = table.find_empty_columns()
    annotation_columns = [
        table.parse_column(index, replace(options, missing_values=frozenset()))
        for index in annotation_indices
        if index == 0 or index not in empty_indices
    ]
    feature_names, annotations, notes = _extract_annotations(annotation_columns, options)
    sample_ids, cells = _extract_samples(table, {*annotation_indices, *empty_indices})
    if not options.has_sheet and (row_index := find_summary_row(cells, sample_ids)) is not None:
        raise InputError(
            f"the column {sample_ids[row_index]!r} looks like a summary; name it in `exclude`"
        )

    def format_location(feature_index: int, sample_index: int) -> str:
        return f"{table.format_location(feature_index)}, under {sample_ids[sample_index]!r}"

    roles = ColumnRoles()
    for index in find_string_columns(cells).tolist():
        column = ParsedColumn(feature_names[index], table.cells, cells[:, index], options)
        roles.add_feature(index, column, options, partial(format_location, index))
    dataset = Dataset(
        roles.build_source(cells),
        feature_names,
        sample_ids=sample_ids,
        annotations=annotations,
        notes=(*table.header.notes, *notes),
        layout=Layout.FEATURES_IN_ROWS,
    )
    return roles.apply_to(dataset)


def _find_annotation_columns(table: ParsedTable, options: ReadOptions) -> list[int]:
    """Return the indices of the columns that are not samples.

    These are the first column, those in `exclude`, those that contain mostly strings or dates, and
    those that a sample sheet shows not to be samples.
    """
    grid = table.get_grid()
    names = table.header.names
    column_indices = {0, *_find_unlisted_annotations(table, options)}
    column_indices.update(index for index, name in enumerate(names) if name in options.exclude)
    has_number = ~np.isnan(grid).all(axis=1)
    for index in set(find_string_columns(grid).tolist()) - column_indices:
        if 2 * np.isnan(grid[has_number, index]).sum() > has_number.sum():
            column = table.parse_column(index, options)
            if column.kind == "days" or 2 * column.counts[column.is_string].sum() > len(grid):
                column_indices.add(index)
    return sorted(column_indices)


def _find_unlisted_annotations(table: ParsedTable, options: ReadOptions) -> list[int]:
    """Return the indices of the annotations among the columns that the sample sheet does not list.

    These are the columns before its first sample, those with text where its samples have numbers,
    and all after its last sample if one of those has such text. The others are unmatched samples.
    """
    grid = table.get_grid()
    names = table.header.names
    matches_by_sheet_column = (values & set(names[1:]) for values in options.sheet_values)
    sheet_ids = max(matches_by_sheet_column, key=len, default=())
    sample_indices = [
        index for index, name in enumerate(names) if index and name and name in sheet_ids
    ]
    if not sample_indices:
        return []
    is_numeric_row = ~np.isnan(grid)[:, sample_indices].all(axis=1)
    text_indices = [
        index
        for index in set(find_string_columns(grid).tolist()).difference(sample_indices)
        if ParsedColumn(names[index], table.cells, grid[is_numeric_row, index], options).has_strings
    ]
    trailing_indices = range(sample_indices[-1] + 1, len(names))
    has_trailing_text = any(index in trailing_indices for index in text_indices)
    leading_indices = range(sample_indices[0])
    return [*leading_indices, *text_indices, *(trailing_indices if has_trailing_text else ())]


def _extract_annotations(
    columns: Sequence[ParsedColumn], options: ReadOptions
) -> tuple[list[str], dict[str, Array], list[str]]:
    """Return the feature names, the other annotations by name, and notes on these choices."""
    name_column = _select_name_column(columns)
    annotations = {
        column.name: column.to_variable()
        for column in columns
        if column is not name_column and not is_unnamed(column.name)
    }
    notes = []
    name = name_column.name
    if name_column is not columns[0]:
        notes.append(f"Took the features' names from {name!r}.")
    elif not (name_column.has_strings or is_unnamed(name) or is_possible_id_name(name)):
        notes.append(f"Took the numbers under {name!r} as the features' names.")
    if annotation_names := [key for key in annotations if key not in options.exclude]:
        notes.append(f"Took as feature annotations, not samples: {format_names(annotation_names)}.")
    return name_column.to_texts(), annotations, notes


def _select_name_column(columns: Sequence[ParsedColumn]) -> ParsedColumn:
    """Select the first column, or a later one of distinct strings if the first is uninformative."""
    first, *others = columns
    is_serial = first.is_row_numbering() or (is_unnamed(first.name) and not first.has_strings)
    is_chromosome = first.name.lstrip("#").lower() in CHROMOSOME_COLUMN_NAMES
    if _is_mostly_distinct(first) and not is_serial and not is_chromosome:
        return first
    alternatives = (other for other in others if other.has_strings and _is_mostly_distinct(other))
    return next(alternatives, first)


def _is_mostly_distinct(column: ParsedColumn) -> bool:
    distinct_count = len(column.numbers)
    return distinct_count > 1 and 2 * distinct_count > len(column.codes)


def _extract_samples(table: ParsedTable, skipped_indices: set[int]) -> tuple[list[str], Floats]:
    """Return the names of the other columns, and their cells as (sample, feature)."""
    names = table.header.names
    sample_indices = [index for index in range(len(names)) if index not in skipped_indices]
    for index in sample_indices:
        if index in table.column_errors:
            raise InputError(table.column_errors[index])
    grid = table.get_grid()
    are_samples_last = len(skipped_indices) == max(skipped_indices) + 1
    # A slice avoids a copy of the whole table.
    cells = grid[:, len(skipped_indices) :] if are_samples_last else grid[:, sample_indices]
    return [names[index] for index in sample_indices], cells.T
