"""NumPy implementations of every intrinsic, for runs with NUMBA_DISABLE_JIT=1.

Compiled functions can then be debugged and measured for coverage, with bounds checks on every
access. Each function here has the name of its intrinsic, whose docstring describes it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array

LANES = 8
SHORT_KEY_RANGE = 2.0**17 - 4  # so that the exponent of |x| + 2 fits in four bits
LONG_KEY_OFFSET = 2**61  # makes a 62-bit integer the bit pattern of a normal float64
EXPONENT_MASK = 0x7FF << 52  # of a float64


class _LaneArray(np.ndarray[Any, Any]):
    """An array with the value semantics of a scalar: `a += b` rebinds `a` and does not mutate."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return NotImplemented

    __isub__ = __imul__ = __itruediv__ = __iand__ = __ior__ = __iadd__


def broadcast_scalar(values: Any) -> Array:
    return np.full(LANES, values, np.float64).view(_LaneArray)


def _wrap_as_lanes(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda *operands: broadcast_scalar(function(*operands))


where = _wrap_as_lanes(np.where)
multiply_add = _wrap_as_lanes(lambda a, b, c: a * b + c)
sqrt = _wrap_as_lanes(np.sqrt)
minimum = _wrap_as_lanes(lambda a, b: np.where(a < b, a, b))
maximum = _wrap_as_lanes(lambda a, b: np.where(a > b, a, b))


def round_down_to_power_of_two(value: Array) -> Array:
    return broadcast_scalar((value.view(np.uint64) & EXPONENT_MASK).view(np.float64))


def any_lane(condition: Array) -> bool:
    return bool(condition.any())


def reduce_sum(a: Array) -> Any:
    return np.asarray(a).sum()


def reduce_min(a: Array) -> Any:
    return np.asarray(a).min()


def _get_checked_view(array: Array, index: Any, length: int = LANES) -> Array:
    """Return a view of `length` contiguous items from `array[index]`, or raise `IndexError`."""
    indices = index if isinstance(index, tuple) else (index,)
    *leading, start = (*indices, *[0] * array.ndim)[: array.ndim]
    if min([*leading, start]) < 0 or start + length > array.shape[-1]:
        raise IndexError(f"{length} values at {index} are out of bounds for shape {array.shape}")
    view: Array = array[(*leading, slice(start, start + length))]
    if view.strides != (view.itemsize,):
        raise IndexError("the last axis is not contiguous")
    return view


def load(array: Array, index: Any) -> Array:
    return broadcast_scalar(_get_checked_view(array, index))


def load_strided(matrix: Array, row: int, first_column: int) -> Array:
    return broadcast_scalar(matrix[row].take(first_column + np.arange(LANES), mode="clip"))


def store(array: Array, index: Any, value: Array) -> None:
    _get_checked_view(array, index)[:] = value


def gather(source: Array, row_indices: Array, index: Any) -> Array:
    rows = _get_checked_view(row_indices, index).astype(np.uint32)  # negatives go out of bounds
    return broadcast_scalar(source[rows] if source.ndim == 1 else source[rows, np.arange(LANES)])


def prefetch(array: Array, index: Any) -> None:
    pass


def store_short_keys(keys: Array, row: int, first: Array, second: Array, row_bits: int) -> None:
    x = np.fmin(np.concatenate([first, second]).astype(np.float32), SHORT_KEY_RANGE)
    magnitude = (np.abs(x) + 2).view(np.int32) << 4
    signed = np.where(x < 0, -magnitude, magnitude)
    _get_checked_view(keys, row, 2 * LANES)[:] = signed & (-1 << row_bits) | row


def _to_ordinal(value: Array) -> Array:
    bits = value.view(np.uint64)
    return np.where(bits >> 63, ~bits, bits | 2**63)


def _make_long_key(leading_bits: Array, row: Any, row_bits: int) -> Array:
    return broadcast_scalar(((leading_bits << row_bits | row) + LONG_KEY_OFFSET).view(np.float64))


def make_coarse_key(value: Array, row: int, row_bits: int) -> Array:
    return _make_long_key(_to_ordinal(value) >> row_bits + 2, row, row_bits)


def make_fine_key(group: Array, value: Array, coarse_key: Array, row_bits: int) -> Array:
    dropped_bits = _to_ordinal(value) % 2 ** (row_bits + 2)
    leading_bits = group.astype(np.uint64) << row_bits + 2 | dropped_bits
    return _make_long_key(leading_bits, coarse_key.view(np.uint64) % 2**row_bits, row_bits)


def has_same_leading_bits(key: Array, other_key: Array, row_bits: int) -> Any:
    return key.view(np.uint64) >> row_bits == other_key.view(np.uint64) >> row_bits


def store_row_indices(
    row_indices: Array, rank: int, keys: Array, first_lane: int, row_bits: int
) -> None:
    words = _get_checked_view(keys, (rank, first_lane)).view(f"u{keys.itemsize}")
    store(row_indices, rank, words % 2**row_bits)


def apply_comparators(
    comparators: list[tuple[int, int]], half_size: int, clamp_rows: bool, keys: Array, *layout: int
) -> None:
    *starts, stride, last_row = layout
    rows = np.add.outer(starts, stride * np.arange(half_size)).ravel().astype(np.uint32)
    if clamp_rows:
        rows = np.minimum(rows, last_row)
    registers = keys[rows]
    for lower, upper in comparators:
        smaller = np.minimum(registers[lower], registers[upper])
        registers[upper] = np.maximum(registers[lower], registers[upper])
        registers[lower] = smaller
    keys[rows] = registers


def broadcast_float32(scalar: Any) -> Array:
    return np.full(2 * LANES, scalar, np.float32).view(np.float64)


def add_float32(a: Array, b: Array) -> Array:
    return np.asarray(a.view(np.float32) + b.view(np.float32)).view(np.float64)


def multiply_float32(a: Array, b: Array) -> Array:
    return np.asarray(a.view(np.float32) * b.view(np.float32)).view(np.float64)
