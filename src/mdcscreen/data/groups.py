"""Validation of `feature_groups`: a label per column, or a mapping from group to members."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from mdcscreen.data.alignment import format_labels, get_row_labels, is_default_index
from mdcscreen.data.dataset import Dataset
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Indices

_MISSING_LABELS = ("nan", "<NA>")  # the text of NumPy's and pandas' missing values


def resolve_feature_groups(
    feature_groups: Any, data: Dataset, scored_indices: Indices
) -> tuple[dict[str, Indices], list[str]]:
    """Return the members of each group as indices into `scored_indices`, and notes for the summary.

    `scored_indices` are the columns of `data` that are scored. Other members are ignored.
    """
    members_by_group, notes = _resolve_members(feature_groups, data, scored_indices)
    scored_index_by_column = np.full(data.shape[1], -1)
    scored_index_by_column[scored_indices] = np.arange(len(scored_indices))
    categorical_indices = set(data.categorical_column_indices.tolist())
    groups = {}
    for name, members in members_by_group.items():
        column_indices = np.array(members, np.intp)
        column_indices = column_indices[scored_index_by_column[column_indices] >= 0]
        if categorical_members := categorical_indices.intersection(column_indices.tolist()):
            raise InputError(
                f"`feature_groups` cannot contain categorical columns, and {name!r} contains "
                f"{data.get_column_name(min(categorical_members))!r}; remove it from the group"
            )
        if len(column_indices):
            groups[name] = np.unique(scored_index_by_column[column_indices])
    if not groups:
        raise InputError(
            "no group of `feature_groups` contains a column of the data; check the names"
        )
    if empty_count := len(members_by_group) - len(groups):
        notes.append(f"Groups dropped because they contain no column: {empty_count:,}.")
    return groups, notes


def _resolve_members(
    feature_groups: Any, data: Dataset, scored_indices: Indices
) -> tuple[dict[str, list[int]], list[str]]:
    """Return the column indices of each group, and a note on any unknown members."""
    index = get_row_labels(feature_groups)
    if index is not None and not is_default_index(index):  # a series of labels by column
        is_name_index = data.names is not None or index.dtype.kind not in "iu"
        columns = format_labels(index) if is_name_index else index
        feature_groups = _group_by_label(feature_groups, columns)
    if isinstance(feature_groups, Mapping):
        return _resolve_mapping(feature_groups, data, scored_indices)
    labels = _to_list(feature_groups)
    column_indices = _match_entries_to_columns(len(labels), "labels", data, scored_indices)
    return _group_by_label(labels, column_indices), []


def _to_list(items: Any) -> list[Any]:
    if hasattr(items, "to_pylist"):
        return list(items.to_pylist())
    if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "iuU":
        return list(items.tolist())  # `str` is much faster on Python's scalars than on NumPy's.
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _match_entries_to_columns(
    entry_count: int, entry_description: str, data: Dataset, scored_indices: Indices
) -> list[int]:
    """Return the column of each entry of a label vector or mask: all, or the scored ones."""
    if entry_count == data.shape[1]:
        return list(range(entry_count))
    if entry_count == len(scored_indices):
        return list(scored_indices.tolist())
    raise InputError(
        f"`feature_groups` has {entry_count:,} {entry_description} for "
        f"{len(scored_indices):,} columns"
    )


def _group_by_label(labels: Any, columns: Any) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for column, label in zip(columns, _to_list(labels), strict=True):
        if label is not None:
            groups.setdefault(str(label), []).append(column)
    return {name: members for name, members in groups.items() if name not in _MISSING_LABELS}


def _resolve_mapping(
    groups: Mapping[Any, Any], data: Dataset, scored_indices: Indices
) -> tuple[dict[str, list[int]], list[str]]:
    """Convert members that are names, indices or masks to column indices."""
    column_count = data.shape[1]
    indices_by_name: dict[str, list[int]] = {}
    for column_index in range(column_count):
        indices_by_name.setdefault(data.get_column_name(column_index), []).append(column_index)
    members_by_group = {
        str(group): _list_members(members, data, scored_indices)
        for group, members in groups.items()
    }
    integers = {
        int(member)
        for members in members_by_group.values()
        for member in members
        if isinstance(member, Integral)
    }
    integers_are_names = _is_name_set(integers, indices_by_name, column_count)
    indices_by_group: dict[str, list[int]] = {group: [] for group in members_by_group}
    unknown_names = []
    for group, members in members_by_group.items():
        for member in members:
            if isinstance(member, np.ndarray):
                indices_by_group[group] += member.tolist()
            elif isinstance(member, Integral) and not integers_are_names:
                if not 0 <= int(member) < column_count:
                    raise InputError(
                        f"the group {group!r} contains column {member}, but X has "
                        f"{column_count:,} columns"
                    )
                indices_by_group[group].append(int(member))
            elif str(member) in indices_by_name:
                indices_by_group[group] += indices_by_name[str(member)]
            else:
                unknown_names.append(str(member))
    if not unknown_names:
        return indices_by_group, []
    unknown_count = len(set(unknown_names))
    note = f"Members of groups not in the data: {unknown_count:,}, such as {unknown_names[0]!r}."
    return indices_by_group, [note]


def _list_members(members: Any, data: Dataset, scored_indices: Indices) -> list[Any]:
    """Return names and integers unchanged, and a boolean mask as one array of column indices."""
    items = _to_list(members)
    if not items or not all(isinstance(item, bool | np.bool_) for item in items):
        return items
    index = get_row_labels(members)
    if index is not None and not is_default_index(index):
        return format_labels(index[items])
    columns = _match_entries_to_columns(len(items), "booleans in a mask", data, scored_indices)
    return [np.array(columns)[items]]


def _is_name_set(
    integers: set[int], indices_by_name: Mapping[str, list[int]], column_count: int
) -> bool:
    """Return whether `integers` are column names, not indices. Raise an error if both fit."""
    names_at_other_indices = [
        integer for integer in integers if indices_by_name.get(str(integer), [integer]) != [integer]
    ]
    if names_at_other_indices and all(0 <= integer < column_count for integer in integers):
        example = min(names_at_other_indices)
        raise InputError(
            f"{example} in `feature_groups` could be a column's name or its index; write names as "
            f"text, such as '{example}'"
        )
    return bool(names_at_other_indices)
