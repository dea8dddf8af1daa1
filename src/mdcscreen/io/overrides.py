"""Apply `exclude` and `categorical` to a dataset of any format."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.labels import encode_categorical_column
from mdcscreen.data.sources.overlay import OverlaySource
from mdcscreen.data.variables import to_labels
from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.io.options import ReadOptions


def apply_overrides(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Convert the columns and variables in `categorical` to labels, and drop those in `exclude`."""
    overridden_names = options.exclude | options.categorical
    if not overridden_names:
        return dataset
    column_names = dataset.names or list(map(dataset.get_column_name, range(dataset.shape[1])))
    known_names = [*dataset.variables, *dataset.annotations, *column_names]
    if unknown_names := overridden_names.difference(known_names):
        raise create_unknown_name_error("column", min(unknown_names), known_names)
    id_names = tuple(name for name in dataset.id_names if name not in overridden_names)
    dataset = replace(dataset, id_names=id_names)
    categorical = options.categorical - options.exclude
    dataset = _encode_columns(dataset, column_names, categorical)
    dataset = _convert_variables_to_labels(dataset, categorical)
    return _drop_excluded(dataset, column_names, options.exclude)


def _encode_columns(
    dataset: Dataset, column_names: Sequence[str], categorical: Set[str]
) -> Dataset:
    """Replace the numeric columns named in `categorical` by category codes."""
    column_indices = [
        index
        for index, name in enumerate(column_names)
        if name in categorical and index not in dataset.levels
    ]
    if not column_indices:
        return dataset
    levels = dict(dataset.levels)
    codes = {}
    columns = dataset.source.take(np.array(column_indices)).T
    for index, values in zip(column_indices, columns, strict=True):
        levels[index], codes[index] = encode_categorical_column(values)
    return replace(dataset, source=OverlaySource(dataset.source, codes), levels=levels)


def _convert_variables_to_labels(dataset: Dataset, categorical: Set[str]) -> Dataset:
    """Convert the variables named in `categorical`, overriding PLINK's case-control coding."""
    variables = dict(dataset.variables)
    caveats = dict(dataset.caveats)
    for name in categorical & variables.keys():
        if name in caveats and (numeric_codes := caveats[name].numeric_codes) is not None:
            variables[name] = numeric_codes
            caveats[name] = replace(caveats[name], note="", numeric_codes=None)
        variables[name] = to_labels(variables[name])
    return replace(dataset, variables=variables, caveats=caveats)


def _drop_excluded(dataset: Dataset, column_names: Sequence[str], exclude: Set[str]) -> Dataset:
    """Drop every column, variable, annotation and default role named in `exclude`."""
    column_indices = [index for index, name in enumerate(column_names) if name in exclude]
    if len(column_indices) == len(column_names):
        raise InputError("`exclude` leaves no column to screen")

    def filter_names[Value](mapping: Mapping[str, Value]) -> dict[str, Value]:
        return {name: value for name, value in mapping.items() if name not in exclude}

    dataset = replace(
        dataset,
        variables=filter_names(dataset.variables),
        caveats=filter_names(dataset.caveats),
        adjustments=filter_names(dataset.adjustments),
        annotations=filter_names(dataset.annotations),
        default_target=None if dataset.default_target in exclude else dataset.default_target,
    )
    return dataset.drop_columns(column_indices)
