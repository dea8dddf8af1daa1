"""Recognize the rows and columns of a table that describe the data and are not part of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdcscreen.data.dataset import Dataset, VariableMetadata
from mdcscreen.data.messages import format_names
from mdcscreen.data.numeric_text import is_number
from mdcscreen.io import conventions
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.cells import CellBuffer
from mdcscreen.io.tables.columns import ParsedColumn

_TYPE_NAMES = (
    conventions.NUMERIC_TYPE_NAMES
    | conventions.CATEGORICAL_TYPE_NAMES
    | conventions.OTHER_TYPE_NAMES
)


def is_comment(fields: Sequence[str]) -> bool:
    """Return whether the row `fields` starts as a comment does."""
    return conventions.COMMENT_PATTERN.match(fields[0]) is not None


def is_oxford_type_row(names: Sequence[str], fields: Sequence[str]) -> bool:
    """Return whether `fields` is the second line of an Oxford .sample file with these `names`."""
    has_oxford_header = list(names[:2]) == conventions.OXFORD_ID_NAMES
    has_type_codes = fields[0] == "0" and conventions.OXFORD_TYPE_CODES.issuperset(fields)
    has_phenotype_code = names[0].upper() in ("ID", "ID_1") and "P" in fields
    return has_type_codes and (has_oxford_header or has_phenotype_code)


def is_type_row(fields: Sequence[str], data_fields: Sequence[str]) -> bool:
    """Return whether `fields` names types, one of which is numeric above a number in `data_fields`.

    The first field may be a label for the row.
    """
    if not all(field.strip().lower() in _TYPE_NAMES for field in fields[1:]):
        return False
    return any(
        field.strip().lower() in conventions.NUMERIC_TYPE_NAMES and is_number(value)
        for field, value in zip(fields[1:], data_fields[1:], strict=False)
    )


def find_categorical_types(fields: Sequence[str]) -> list[int]:
    """Return the indices, from 1, at which a row of types declares labels."""
    return [
        index
        for index, field in enumerate(fields[1:], start=1)
        if field == conventions.OXFORD_DISCRETE_CODE
        or field.strip().lower() in conventions.CATEGORICAL_TYPE_NAMES
    ]


def separate_quantifier_summaries(dataset: Dataset) -> Dataset:
    """Move a quantifier's counts of unassigned reads from the columns to the variables."""
    names = dataset.names or ()
    known_names = set(names)
    summary_names: set[str] = set()
    for min_count, candidate_names in conventions.QUANTIFIER_SUMMARY_NAMES:
        matched_names = known_names.intersection(candidate_names)
        if len(matched_names) >= min_count:
            summary_names |= matched_names
    if not summary_names or summary_names == known_names:
        return dataset
    column_indices = [index for index, name in enumerate(names) if name in summary_names]
    skipped_names = [names[index] for index in column_indices]
    counts = dataset.source.take(np.array(column_indices)).T
    variables = {**dataset.variables, **dict(zip(skipped_names, counts, strict=True))}
    note = f"Skipped the quantifier's summary counts: {format_names(skipped_names)}."
    dataset = replace(dataset, variables=variables, notes=(*dataset.notes, note))
    return dataset.drop_columns(column_indices)


def add_sample_variables(
    dataset: Dataset,
    texts_by_name: Mapping[str, Sequence[str]],
    sample_ids: Sequence[str],
    options: ReadOptions,
    file_name: str,
    free_text_names: Sequence[str] = (),
) -> Dataset:
    """Parse rows of sample metadata as variables. An error is raised only when one is used.

    Parameters
    ----------
    texts_by_name, sample_ids
        Each variable's text for each of the file's samples, including those in `exclude`.
    file_name
        Locates an invalid value.
    free_text_names
        The variables whose values are never invalid.
    """

    def format_location(row_index: int) -> str:
        return f"{file_name}: sample {sample_ids[row_index]}"

    is_included = np.isin(sample_ids, dataset.sample_ids or ())
    buffer = CellBuffer(1)
    variables = dict(dataset.variables)
    caveats = dict(dataset.caveats)
    for name, texts in texts_by_name.items():
        cells = np.array([buffer.string_pool[text] for text in texts])
        column = ParsedColumn(name, buffer, cells, options)
        is_free_text = name in free_text_names or column.is_id_column()
        error = "" if is_free_text else column.find_error(format_location)
        variables[name] = column.to_variable()[is_included]
        caveats[name] = VariableMetadata(" ".join(column.format_notes()), error)
    return replace(dataset, variables=variables, caveats=caveats)
