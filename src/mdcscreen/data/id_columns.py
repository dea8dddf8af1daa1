"""Columns of IDs: they are never scored, and if they repeat, the rows are not independent."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.identifiers import is_id_name, is_named_id, is_subject_id_name
from mdcscreen.data.messages import format_names
from mdcscreen.data.sources.overlay import OverlaySource
from mdcscreen.data.variables import is_missing
from mdcscreen.numerics.arrays import Indices

# Matching a name takes longer than scoring a short column. So among the numeric columns of a frame,
# IDs are sought only within this many columns of either end.
_INSPECTED_COLUMN_COUNT = 100


def find_id_names(data: Dataset, date_names: Container[str]) -> tuple[str, ...]:
    """Return the names of a frame's columns of labels or integers that are named as IDs."""
    all_indices = range(data.shape[1])
    first_indices = all_indices[:_INSPECTED_COLUMN_COUNT]
    last_indices = all_indices[-_INSPECTED_COLUMN_COUNT:]
    id_names = []
    for column_index in sorted({*first_indices, *last_indices, *data.levels}):
        name = data.get_column_name(column_index)
        if not is_id_name(name) or name in date_names:
            continue
        values = data.source.take(np.array([column_index]))
        distinct_values = np.unique(values[~np.isnan(values)])
        is_integer = np.array_equal(distinct_values, np.rint(distinct_values))
        if is_integer and is_named_id(name, len(distinct_values)):
            id_names.append(name)
    return tuple(id_names)


def mask_id_columns(data: Dataset) -> Dataset:
    """Make a frame's columns of IDs constant. Dropping them would shift the result's indices."""
    id_names = set(data.id_names).difference(data.variables)
    if not id_names:
        return data
    names = data.names or ()
    zeros = {index: np.zeros(data.shape[0]) for index, name in enumerate(names) if name in id_names}
    if not zeros:
        return data
    note = f"Took as IDs, and counted as constant: {format_names([names[i] for i in zeros])}."
    return replace(
        data,
        source=OverlaySource(data.source, zeros),
        levels={index: labels for index, labels in data.levels.items() if index not in zeros},
        notes=(*data.notes, note),
    )


def find_repeated_ids(
    data: Dataset, row_indices: Indices, skipped_names: Container[str]
) -> tuple[str, ...]:
    """Return the names of the IDs that repeat within `row_indices` and are not all equal.

    Among a sample sheet's variables only the IDs of subjects count, and not those of batches.
    """
    sheet_id_names = [
        name
        for name, metadata in data.caveats.items()
        if metadata.sheet_name and is_subject_id_name(name)
    ]
    repeated_names = []
    for name in dict.fromkeys([*data.id_names, *sheet_id_names]):
        is_present = name in data.variables or (data.names or ()).count(name) == 1
        if name in skipped_names or not is_present:
            continue
        ids = (data.variables[name] if name in data.variables else data.variable(name))[row_indices]
        ids = ids[~is_missing(ids)]
        distinct_count = len(set(ids.tolist()))
        if 1 < distinct_count < len(ids) and (
            name in data.id_names or is_named_id(name, distinct_count)
        ):
            repeated_names.append(name)
    return tuple(repeated_names)
