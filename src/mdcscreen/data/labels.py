"""Integer codes for labels: the one encoding of classes, categories and subjects."""

import numpy as np

from mdcscreen.data.numeric_text import is_number
from mdcscreen.data.variables import format_label
from mdcscreen.numerics.arrays import Array, Floats, Indices


def encode_labels(values: Array) -> tuple[Array, Indices]:
    """Return the sorted distinct values, and the index of each row's value among them.

    `values` are numbers, or text in an object array. A missing value (NaN or None) has the code -1.
    """
    if values.dtype != object:
        levels, codes = np.unique(values, return_inverse=True)
        return levels[levels == levels], np.where(values == values, codes, -1)
    items = values.tolist()
    labels = sorted(set(items) - {None})
    if all(map(is_number, labels)):
        labels.sort(key=float)
    code_by_label = {None: -1} | {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(code_by_label.get, items), np.intp, len(items))
    return np.array(labels, dtype=object), codes


def encode_categorical_column(values: Array) -> tuple[list[str], Floats]:
    """Return a column as a `Dataset` stores it: its labels, and float codes with NaN if missing."""
    levels, codes = encode_labels(values)
    return list(map(format_label, levels.tolist())), np.where(codes < 0, np.nan, codes)


def decode_labels(labels: Array | list[str], codes: Array) -> Array:
    """Return the label of each code, and None for -1 or NaN."""
    return np.array([*labels, None], dtype=object)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def encode_one_hot(codes: Indices, class_count: int) -> Floats:
    """Return the indicator column of each class, in shape (len(codes), class_count)."""
    return np.asarray(codes[:, None] == np.arange(class_count), dtype=np.float64)


def encode_indicators(codes: Indices, class_count: int) -> Floats:
    """Return the one-hot encoding, without the redundant first column if there are two classes."""
    first_column = 1 if class_count == 2 else 0
    return encode_one_hot(codes, class_count)[:, first_column:]
