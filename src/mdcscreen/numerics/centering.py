"""Centering and normalization of the columns of tiles."""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, sqrt, where
from mdcscreen.numerics.tiles import Tiles


@inlined
def center_tile(tiles: Tiles, tile_index: int, centered: Floats) -> Lanes:
    """Write one tile to `centered`, scaled and centered, and return its sums of squares.

    Missing values become 0.
    """
    scale = load(tiles.scale, tile_index)
    # Subtracting the minimum first avoids cancellation when the column has a large offset.
    min_value = load(tiles.min_values, tile_index) * scale
    total = broadcast_scalar(0)
    for row in range(len(centered)):
        x = load(tiles.values, (tile_index, row)) * scale - min_value
        total += where(x == x, x, 0)
    mean = total / load(tiles.observed_counts, tile_index)
    sum_of_squares = broadcast_scalar(0)
    for row in range(len(centered)):
        x = load(tiles.values, (tile_index, row)) * scale - min_value
        x = where(x == x, x - mean, 0)
        store(centered, row, x)
        sum_of_squares += x * x
    return sum_of_squares


@compiled
def compute_unit_rows(tiles: Tiles) -> Floats:
    """Return the centered columns as rows of unit norm. A constant column gives a row of zeros."""
    tile_count, row_count, _ = tiles.values.shape
    unit_rows = np.empty((tile_count * LANES, row_count))
    centered = allocate_tiles(1, row_count)[0]
    for tile_index in range(tile_count):
        sum_of_squares = center_tile(tiles, tile_index, centered)
        inverse_norm = where(sum_of_squares > 0, 1 / sqrt(sum_of_squares), 0)
        for row in range(row_count):
            store(centered, row, load(centered, row) * inverse_norm)
        for lane in range(LANES):
            for row in range(row_count):
                unit_rows[tile_index * LANES + lane, row] = centered[row, lane]
    return unit_rows
