"""Per-sample arguments (`y`, `event`, `covariates`, `subjects`), given as names or as values.

An argument's role is the name of the parameter that it was passed for.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.frames import is_frame, split_columns
from mdcscreen.data.variables import is_missing, to_variable
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array

_BINARY_LABELS = (("False", "True"), ("control", "case"))  # the labels of 0 and of 1
_SHARED_ROLES = (("covariates", "subjects"), ("covariates", "by"))


def get_referenced_names(argument: Any, row_count: int) -> tuple[str, ...]:
    """Return the column names that `argument` refers to, or () if it contains values.

    A list of `row_count` strings is a vector of labels, not a list of names.
    """
    if isinstance(argument, str):
        return (argument,)
    is_name_list = isinstance(argument, list) and len(argument) != row_count
    is_name_sequence = isinstance(argument, tuple) or is_name_list
    if is_name_sequence and all(isinstance(item, str) for item in argument):
        return tuple(argument)
    return ()


def expand_names(argument: Any, data: Dataset) -> Any:
    """Resolve the letter case and the ranges of the names in `argument`. Values pass through."""
    names = get_referenced_names(argument, data.shape[0])
    return tuple(chain.from_iterable(map(data.resolve_names, names))) or argument


def assign_roles(arguments: Mapping[str, Any], row_count: int) -> dict[str, str]:
    """Return the role of each referenced name. A covariate may also be `subjects` or `by`."""
    roles: dict[str, str] = {}
    for role, argument in arguments.items():
        for name in get_referenced_names(argument, row_count):
            if name in roles and (roles[name], role) not in _SHARED_ROLES:
                raise InputError(f"{name!r} is named twice, in `{roles[name]}` and in `{role}`")
            roles.setdefault(name, role)
    return roles


def resolve_variables(argument: Any, role: str, data: Dataset) -> dict[str, Array]:
    """Return the variables of `argument` by name, each with one value per row of `data`."""
    row_count = data.shape[0]
    if argument is None or (isinstance(argument, tuple | list) and not argument):
        return {}
    if names := get_referenced_names(argument, row_count):
        get_variable = data.variable if role == "y" else data.get_covariate
        return {name: get_variable(name) for name in names}
    variables = convert_to_variables(argument, role)
    value_count = len(next(iter(variables.values())))
    if value_count != row_count:
        raise InputError(f"`{role}` has {value_count:,} rows, but X has {row_count:,}")
    return variables


def convert_to_variables(argument: Any, role: str) -> dict[str, Array]:
    """Return the columns of a vector, a matrix or a data frame under unique names."""
    variables: dict[str, Array] = {}
    for column_index, (name, values) in enumerate(_split_argument(argument, role)):
        unique_name = f"{name}#{column_index}" if name in variables else name
        variables[unique_name] = to_variable(values, f"`{role}`")
    return variables


def convert_binary_labels(values: Array) -> Array:
    """Convert boolean or control/case labels to 0 and 1. Any other variable passes through."""
    if values.dtype != object:
        return values
    labels = set(values.tolist()) - {None}
    for zero_label, one_label in _BINARY_LABELS:
        if labels and labels <= {zero_label, one_label}:
            return np.where(is_missing(values), np.nan, values == one_label)
    return values


def _split_argument(argument: Any, role: str) -> list[tuple[str, Any]]:
    """Return the name and the values of each column. Unnamed columns are named after `role`."""
    if is_frame(argument) and (columns := split_columns(argument)):
        return columns
    is_series = hasattr(argument, "to_numpy") and len(getattr(argument, "shape", [0])) == 1
    if is_series:
        name = getattr(argument, "name", None)
        return [(role if name in (None, "") else str(name), argument)]
    if hasattr(argument, "toarray"):
        argument = argument.toarray()
    elif isinstance(argument, np.matrix):
        argument = np.asarray(argument)
    array = np.asanyarray(argument, dtype=None if hasattr(argument, "dtype") else object)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"`{role}` must be a column's name or a value for each row, not shape {array.shape}"
        )
    if array.size == len(array):
        return [(role, array.reshape(-1))]
    return [(f"{role}{index}", array[:, index]) for index in range(array.shape[1])]
