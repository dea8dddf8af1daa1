"""Array type aliases and block sizes shared by all layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Seed = int | np.random.SeedSequence | np.random.Generator | None

# The smallest sample that is screened or tested.
MIN_ROW_COUNT = 5
# Values per block. Heuristic: larger blocks leave the CPU cache, smaller ones add Python overhead.
BLOCK_VALUES = 3 * 2**17
UNLIMITED_BLOCK_WIDTH = 2**31

_SORT_WIDTH = 16  # columns that the sorting network processes at once
# Short row segments are slow to read from row-major memory, so blocks have a minimum width. The
# minimum is lower for very tall blocks, to limit their memory. Heuristics.
_MIN_BLOCK_WIDTH = 48
_MIN_TALL_BLOCK_WIDTH = 8
_TALL_BLOCK_ROWS = 2**14
_PACKED_BLOCK_BYTES = 2**22
_MAX_PACKED_BLOCK_WIDTH = 8192


def compute_block_width(row_count: int, value_count: int = BLOCK_VALUES) -> int:
    """Compute the column count of a block with `row_count` rows and about `value_count` values."""
    min_width = _MIN_BLOCK_WIDTH if row_count <= _TALL_BLOCK_ROWS else _MIN_TALL_BLOCK_WIDTH
    return max(value_count // row_count // _SORT_WIDTH * _SORT_WIDTH, min_width)


def compute_packed_block_width(row_count: int) -> int:
    """Compute the column count of a block of genotypes, which are packed four to a byte."""
    column_bytes = -(-row_count // 4)
    return min(compute_block_width(column_bytes, _PACKED_BLOCK_BYTES), _MAX_PACKED_BLOCK_WIDTH)


class Genotypes(np.ndarray[Any, np.dtype[np.int8]]):
    """A view of int8 allele counts in which the sentinel `MISSING` marks a missing value."""

    MISSING = -127
