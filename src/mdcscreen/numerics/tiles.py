"""Tiles: the single memory layout that compiled code reads, and the copy from any array into it."""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Genotypes
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.access import allocate_tiles, load, load_strided, prefetch, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.keys import round_down_to_power_of_two
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, maximum, minimum, where

# Compiled code reads these dtypes directly. Others are converted to float64 first.
_NATIVE_DTYPES = {np.dtype(code) for code in ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1")}
_PREFETCH_ROWS = 32  # heuristic: enough work to cover the memory latency

# The running minimum, maximum and count of non-missing values.
type _ColumnSummary = tuple[Lanes, Lanes, Lanes]


class Tiles(NamedTuple):
    """Columns in groups of eight, one per SIMD lane. The last column repeats as padding."""

    values: Floats  # [tile, row, lane]; NaN is a missing value
    min_values: Floats  # [tile, lane], as are the fields below
    max_values: Floats
    observed_counts: Floats  # non-missing rows
    scale: Floats  # a power of two that maps the values into [-2, 2] without rounding


def to_tiles(columns: Array) -> Tiles:
    """Copy a matrix of real numbers into tiles, with each column's range and observed count."""
    missing_code = float(Genotypes.MISSING) if isinstance(columns, Genotypes) else None
    if hasattr(columns, "mask"):
        columns = np.ma.filled(columns.astype(np.float64), np.nan)
    if columns.dtype not in _NATIVE_DTYPES:
        columns = columns.astype(np.float64)
    tiles = create_empty_tiles(-(-columns.shape[1] // LANES), len(columns))
    _copy_tiles(as_any_layout(columns), missing_code, tiles)
    return tiles


def create_empty_tiles(tile_count: int, row_count: int) -> Tiles:
    """Create uninitialized tiles."""
    return Tiles(allocate_tiles(tile_count, row_count), *np.empty((4, tile_count, LANES)))


def allocate_ranges(column_count: int) -> Floats:
    """Allocate a row of minima and a row of maxima, with room for two tiles of padding."""
    return allocate_pooled_array((2, column_count + 2 * LANES), np.float64)


def as_any_layout(columns: Array) -> Array:
    """Return a read-only, non-contiguous view whose item 0 is `columns`.

    Numba gives all such views one type per dtype, so one compilation serves every memory layout.
    """
    return np.broadcast_to(columns, (2, *columns.shape))


@compiled
def _copy_tiles(view: Array, missing_code: float | None, tiles: Tiles) -> None:
    for tile_index in range(len(tiles.values)):
        copy_tile(view[0], tile_index * LANES, missing_code, tiles, tile_index, True)


@inlined
def _is_contiguous_tile(columns: Array, first_column: int) -> bool:
    """Return whether one vector load can read eight columns of a row from `first_column`."""
    return bool(columns.strides[1] == columns.itemsize and first_column + LANES <= columns.shape[1])


@inlined
def load_any_layout(columns: Array, row: int, first_column: int) -> Lanes:
    """Load `columns[row, first_column:first_column + 8]`."""
    if _is_contiguous_tile(columns, first_column):
        return load(columns, (row, first_column))
    return load_strided(columns, row, first_column)


@inlined
def copy_tile(
    columns: Array,
    first_column: int,
    missing_code: float | None,
    tiles: Tiles,
    tile_index: int,
    should_prefetch: bool,
) -> None:
    """Fill tile `tile_index` of `tiles` from the eight columns that start at `first_column`.

    Values equal to `missing_code` become NaN. `should_prefetch` is False when the caller has
    already prefetched row-major `columns`.
    """
    summary = broadcast_scalar(np.inf), broadcast_scalar(-np.inf), broadcast_scalar(0)
    tile = tiles.values[tile_index]
    # The hardware prefetcher does not detect these access patterns.
    if _is_contiguous_tile(columns, first_column):
        prefetch_column = min(first_column + 3 * LANES, columns.shape[1]) - 1
        for row in range(len(columns)):
            if should_prefetch:
                prefetch(columns, (row + _PREFETCH_ROWS, first_column + LANES - 1))
                prefetch(columns, (row, prefetch_column))
            x = load(columns, (row, first_column))
            summary = _store_row(x, missing_code, tile, row, summary)
    else:
        for row in range(len(columns)):
            prefetch(columns, (row & -8, first_column + LANES + (row & 7)))
            x = load_strided(columns, row, first_column)
            summary = _store_row(x, missing_code, tile, row, summary)
    min_value, max_value, observed_count = summary
    store(tiles.min_values, tile_index, min_value)
    store(tiles.max_values, tile_index, max_value)
    store(tiles.observed_counts, tile_index, observed_count)
    max_magnitude = maximum(maximum(-min_value, max_value), 1e-300)
    store(tiles.scale, tile_index, 1 / round_down_to_power_of_two(max_magnitude))


@inlined
def _store_row(
    x: Lanes, missing_code: float | None, tile: Floats, row: int, summary: _ColumnSummary
) -> _ColumnSummary:
    """Store `x` in `tile[row]`, and return the updated `summary`."""
    if missing_code is not None:
        x = where(x == missing_code, np.nan, x)
    store(tile, row, x)
    min_value, max_value, observed_count = summary
    observed_count = where(x == x, observed_count + 1, observed_count)
    return minimum(x, min_value), maximum(x, max_value), observed_count
