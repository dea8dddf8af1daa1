"""Validation of the data arguments of `screen_each`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdcscreen.data.alignment import check_alignment
from mdcscreen.data.arguments import get_referenced_names
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs, validate_inputs, validate_predictors
from mdcscreen.data.kinship import validate_kinship
from mdcscreen.data.labels import encode_labels
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, compute_block_width
from mdcscreen.stats.null_model.independent import MAX_CLASSES, fit_independent_model

# The number of values of X and of Y that are compared at once.
MAX_COMPARED_VALUES = 2**22


def validate_each_inputs(
    X: Any, Y: Any, kinship: Any = None, **shared_arguments: Any
) -> tuple[Inputs, Dataset]:
    """Return the validated inputs, and a table with one response per column on the same rows.

    `shared_arguments` are `covariates` and `subjects`. If Y equals X, the table is `inputs.data`
    itself. `inputs.responses` is empty unless Y is a single variable.
    """
    data = to_dataset(X)
    row_count = data.shape[0]
    Y = data.default_target if Y is None else Y
    if Y is None:
        raise InputError("`Y` is needed: the responses' values, or their names")
    referenced_names = get_referenced_names(Y, row_count)
    resolved_names = (match for name in referenced_names for match in data.resolve_names(name))
    names = list(dict.fromkeys(resolved_names))
    table = None
    if not names and not _is_vector(Y):
        table = data if Y is X else to_dataset(Y, "Y")
        if table.shape[0] != row_count:
            raise InputError(f"`Y` has {table.shape[0]:,} rows, but X has {row_count:,}")
    labeled_x = data if data.sample_ids else X
    labeled_y = table if table and table.sample_ids else Y
    row_labels = check_alignment({"X": labeled_x, "Y": labeled_y, **shared_arguments})

    if len(names) > 1:
        table = create_response_table({name: data.variable(name) for name in names})
        inputs, table = _validate_response_table(data, table, names, shared_arguments)
    elif not table:
        inputs, table = _validate_single_response(data, names[0] if names else Y, shared_arguments)
    elif table.shape[1] == 1:
        name = table.get_column_name(0) if table.names else "y"
        variables = {**data.variables, name: table.variable(table.get_column_name(0))}
        data = replace(data, variables=variables)
        inputs, table = _validate_single_response(data, name, shared_arguments)
    else:
        inputs, table = _validate_response_table(data, table, names, shared_arguments)
    kinship = validate_kinship(kinship, data, row_labels, inputs.row_indices)
    return replace(inputs, kinship=kinship), table


def _validate_response_table(
    data: Dataset, table: Dataset, names: Sequence[str], shared_arguments: Mapping[str, Any]
) -> tuple[Inputs, Dataset]:
    """Validate X for several responses. `names` are their names if they are columns of X."""
    inputs = validate_predictors(data, response_names=names, **shared_arguments)
    if not names and (table is data or _are_equal(table, data)):
        return inputs, inputs.data
    if not table.names:
        table = replace(table, names=[f"y{index}" for index in range(table.shape[1])])
    return inputs, table.select_rows(inputs.row_indices) if inputs.dropped_row_count else table


def create_class_indicators(name: str, values: Array) -> Dataset:
    """Return one indicator column per class. Classes named by integers are in numeric order."""
    labels, codes = encode_labels(values)
    if not 1 < len(labels) <= min(MAX_CLASSES, len(codes) / 2):
        fit_independent_model({name: values}, classes=True)  # raises the error that `screen` gives
    class_names = list(map(format_label, labels.tolist()))
    class_codes = np.arange(len(labels))
    if all(class_name.isdecimal() for class_name in class_names):
        class_codes = np.argsort(list(map(len, class_names)), kind="stable")
    indicators = (class_codes[:, None] == codes).T
    return Dataset(ArraySource(indicators), [class_names[code] for code in class_codes])


def _validate_single_response(
    data: Dataset, y: Any, shared_arguments: Mapping[str, Any]
) -> tuple[Inputs, Dataset]:
    inputs = validate_inputs(data, y, **shared_arguments)
    return inputs, create_response_table(inputs.responses)


def _is_vector(Y: Any) -> bool:
    if isinstance(Y, list | tuple | range):
        return not len(Y) or not np.ndim(Y[0])
    return len(Y.shape) == 1 if hasattr(Y, "shape") else hasattr(Y, "to_pylist")


def _are_equal(first: Dataset, second: Dataset) -> bool:
    """Compare names and values. The first column is compared alone, to detect a mismatch early."""
    if first.shape != second.shape or list(first.names or ()) != list(second.names or ()):
        return False
    row_count, column_count = first.shape
    starts = range(1, column_count, compute_block_width(row_count, MAX_COMPARED_VALUES))
    return all(
        np.array_equal(first.source.take(indices), second.source.take(indices), equal_nan=True)
        for indices in np.split(np.arange(column_count), starts)
    )


def create_response_table(variables: Mapping[str, Array]) -> Dataset:
    """Store variables as columns, with labels as codes."""
    columns = list(variables.values())
    levels = {}
    for index, values in enumerate(columns):
        if values.dtype == object:
            labels, codes = encode_labels(values)
            columns[index] = np.where(codes < 0, np.nan, codes)
            levels[index] = labels.tolist()
    return Dataset(ArraySource(np.array(columns).T), list(variables), levels)
