"""Row labels. Rows are paired by position, so labels that imply another pairing are an error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.variables import format_label, is_library_instance
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Indices


def get_row_labels(value: Any) -> Any:
    """Return the index of a pandas object or the sample IDs of a `Dataset`, and otherwise None."""
    if isinstance(value, Dataset):
        return None if value.sample_ids is None else np.array(value.sample_ids, dtype=object)
    is_pandas = any(is_library_instance("pandas", name, value) for name in ("Series", "DataFrame"))
    return value.index if is_pandas else None


def format_labels(labels: Any) -> list[str]:
    """Convert `labels` to text as a file stores them, so that 7 and "7" are equal."""
    return list(map(format_label, labels.tolist()))


def check_alignment(arguments: Mapping[str, Any]) -> Any:
    """Raise an error if the row labels of two `arguments` conflict.

    Returns the first non-integer labels, or else the first labels, or else None.
    """
    labels_by_role: dict[str, Any] = {}
    for role, argument in arguments.items():
        labels = get_row_labels(argument)
        if labels is None:
            continue
        for earlier_role, earlier_labels in labels_by_role.items():
            if _has_label_conflict(labels, earlier_labels):
                raise InputError(
                    f"the index of `{role}` differs from that of {earlier_role}, or is in another "
                    "order; reindex it, or pass its .to_numpy() to pair the rows by position"
                )
        labels_by_role[role] = labels
    return min(labels_by_role.values(), key=_is_integer_index, default=None)


def _has_label_conflict(first: Any, second: Any) -> bool:
    if np.array_equal(first, second) or format_labels(first) == format_labels(second):
        return False
    if _is_integer_index(first) == _is_integer_index(second):
        return True
    # Integers and names conflict only if the names are those integers as text.
    integers, names = sorted((first, second), key=_is_integer_index, reverse=True)
    shared_labels = set(format_labels(integers)) & set(format_labels(names))
    return len(shared_labels) == len(names) if is_default_index(integers) else bool(shared_labels)


def _is_integer_index(labels: Any) -> bool:
    return labels.dtype.kind in "iu"


def is_default_index(labels: Any) -> bool:
    """Return whether `labels` are 0, 1, 2, ..., pandas' default index."""
    return _is_integer_index(labels) and np.array_equal(labels, np.arange(len(labels)))


def find_row_indices(
    requested_ids: Sequence[Any], available_ids: Sequence[Any], source_name: str
) -> Indices:
    """Return the index in `available_ids` of each of `requested_ids`, or -1 if it is absent.

    A requested ID that occurs twice is an error, which names `source_name` as its location.
    """
    index_by_id = {id_: index for index, id_ in enumerate(available_ids) if id_ != ""}
    if len(index_by_id) < len(available_ids):
        repeated_ids = {
            id_ for index, id_ in enumerate(available_ids) if index_by_id.get(id_, index) != index
        }
        if ambiguous_ids := repeated_ids.intersection(requested_ids):
            raise InputError(
                f"sample IDs repeat in {source_name}: {min(ambiguous_ids)!r}; make them unique"
            )
    return np.array([index_by_id.get(id_, -1) for id_ in requested_ids], dtype=np.intp)


def align_by_position(value: Any, X: Any) -> Any:
    """Replace the index of a pandas `value`, so that it is paired with X by position alone."""
    if isinstance(value, Dataset) or get_row_labels(value) is None:
        return value
    index = get_row_labels(X)
    if index is None or len(index) != len(value):
        index = range(len(value))
    return value.set_axis(index)
