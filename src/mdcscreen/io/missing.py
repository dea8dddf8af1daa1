"""Apply `missing_values` to a dataset of any format."""

from dataclasses import replace

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.labels import decode_labels, encode_categorical_column
from mdcscreen.data.messages import format_names
from mdcscreen.data.single_cell import detach_depth
from mdcscreen.data.sources.masked import MaskedSource, find_missing_codes
from mdcscreen.data.sources.overlay import OverlaySource
from mdcscreen.io.options import ReadOptions
from mdcscreen.numerics.arrays import Array


def apply_missing_values(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Mask `options.missing_values` in the columns, lazily, and in the variables."""
    if not options.missing_values:
        return dataset
    dataset = _mask_levels(dataset, options)
    source = dataset.source
    if options.missing_numbers:
        dataset = detach_depth(dataset)
        source = MaskedSource(source, options.missing_numbers, exempt_indices=dataset.levels)
    variables = {
        name: values if name in dataset.adjustments else _mask_variable(values, options)
        for name, values in dataset.variables.items()
    }
    note = f"Read as missing: {format_names(sorted(options.missing_values))}."
    return replace(dataset, source=source, variables=variables, notes=(*dataset.notes, note))


def _mask_levels(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Encode again each categorical column that has a missing value among its levels."""
    levels = dict(dataset.levels)
    codes = {}
    for index, labels in dataset.levels.items():
        if any(map(options.is_missing_value, labels)):
            values = decode_labels(list(labels), dataset.source.take(np.array([index]))[:, 0])
            levels[index], codes[index] = encode_categorical_column(_mask_variable(values, options))
    if not codes:
        return dataset
    return replace(dataset, source=OverlaySource(dataset.source, codes), levels=levels)


def _mask_variable(values: Array, options: ReadOptions) -> Array:
    if values.dtype != object:
        return np.where(find_missing_codes(values, options.missing_numbers), np.nan, values)
    labels = values.tolist()
    missing_labels = set(filter(options.is_missing_value, set(labels) - {None}))
    return np.array([None if label in missing_labels else label for label in labels], dtype=object)
