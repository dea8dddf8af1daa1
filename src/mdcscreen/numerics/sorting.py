"""The exact sort of every column of a block, shared by all sort-based methods.

A sorting network orders 32-bit keys that hold a value's leading bits and its row index. Insertion
sort on the true values then repairs the few key collisions. If there are too many collisions, the
tile is sorted again with 64-bit keys.

`row_bits` is the number of low bits of a key that hold the row index.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, prefetch, store
from mdcscreen.numerics.simd.jit import compiled, inlined, inlined_before_typing
from mdcscreen.numerics.simd.keys import (
    has_same_leading_bits,
    make_coarse_key,
    make_fine_key,
    round_down_to_power_of_two,
    store_row_indices,
    store_short_keys,
)
from mdcscreen.numerics.simd.lanes import (
    LANES,
    Lanes,
    any_lane,
    broadcast_scalar,
    maximum,
    minimum,
    where,
)
from mdcscreen.numerics.simd.network import GROUP_SIZE, sort_key_tile
from mdcscreen.numerics.simd.plain import SHORT_KEY_RANGE
from mdcscreen.numerics.tiles import Tiles

type Int32Array = NDArray[np.int32]

# With more rows, the row index leaves too few bits of a key for the value. The network takes
# n log² n steps, but sorts so many columns at once that it beats NumPy up to these sizes.
MAX_ROWS_FOR_SHORT_KEYS = 2**14
MAX_ROWS_FOR_LONG_KEYS = 2**20
# Insertion sort gives up after this many moves per row, plus the slack. Heuristics, which keep its
# cost linear in the row count.
_MAX_MOVES_PER_ROW = 4
_MOVE_SLACK = 64


class SortedTiles(NamedTuple):
    """Each column in ascending order, missing values last. Tie order is independent of the tile."""

    values: Floats  # [tile, rank, lane], times `Tiles.scale`; missing values repeat the maximum
    row_indices: Int32Array  # [tile, rank, lane], the original row of each value
    observed_counts: Floats  # [tile, lane], non-missing rows


def allocate_sort_buffers(tiles: Tiles) -> tuple[Int32Array, SortedTiles]:
    """Allocate the short keys, padded with sentinels for the network, and the output."""
    tile_count, row_count, _ = tiles.values.shape
    padded_row_count = -(-row_count // GROUP_SIZE) * GROUP_SIZE + 1
    keys = allocate_pooled_array((padded_row_count, 2 * LANES), np.int32)
    keys[row_count:] = 2**31 - 1
    values = allocate_tiles(tile_count, row_count)
    row_indices = allocate_pooled_array((tile_count, row_count, LANES), np.int32)
    return keys, SortedTiles(values, row_indices, tiles.observed_counts)


def sort_tiles(tiles: Tiles) -> SortedTiles:
    """Sort every column of `tiles`, which must hold no infinite value."""
    tile_count, row_count, _ = tiles.values.shape
    keys, output = allocate_sort_buffers(tiles)
    if row_count > MAX_ROWS_FOR_LONG_KEYS:
        _sort_with_numpy(tiles, output)
        return output
    row_bits = (row_count - 1).bit_length()
    sorted_count = 0
    if row_count <= MAX_ROWS_FOR_SHORT_KEYS:
        sorted_count = _sort_with_short_keys(tiles, keys, row_bits, output)
    if sorted_count < tile_count:
        long_keys = keys.view(np.float64)
        long_keys[row_count:] = np.inf
        _sort_with_long_keys(tiles, sorted_count, long_keys, row_bits, output)
    return output


def _sort_with_numpy(tiles: Tiles, output: SortedTiles) -> None:
    for tile_index, lane in np.ndindex(tiles.observed_counts.shape):
        column = tiles.values[tile_index, :, lane].copy()
        order = np.argsort(column)
        values = np.fmin(column[order], tiles.max_values[tile_index, lane])
        output.row_indices[tile_index, :, lane] = order
        output.values[tile_index, :, lane] = values * tiles.scale[tile_index, lane]


@compiled
def _sort_with_short_keys(
    tiles: Tiles, keys: Int32Array, row_bits: int, output: SortedTiles
) -> int:
    """Sort pairs of tiles until one has too many key collisions; return the number sorted."""
    last_tile = len(tiles.values) - 1
    for tile_index in range(last_tile + 1):
        if not tile_index & 1:
            next_tile = tiles.values[min(tile_index + 2, last_tile)]
            sort_short_keys(tiles, tile_index, keys, row_bits, next_tile)
        first_lane = (tile_index & 1) * LANES
        values = output.values[tile_index]
        rows = output.row_indices[tile_index]
        if not finalize_tile_sort(tiles, tile_index, keys, first_lane, row_bits, values, rows):
            return tile_index
    return last_tile + 1


@inlined_before_typing
def sort_short_keys(
    tiles: Tiles, tile_index: int, keys: Int32Array, row_bits: int, next_columns: Array
) -> None:
    """Fill `keys` from tile `tile_index` and its successor, if any, and sort them.

    The first sixteen columns of `next_columns` are prefetched at the same time.
    """
    second_index = min(tile_index + 1, len(tiles.values) - 1)
    first_factor, first_offset = _compute_key_transform(tiles, tile_index)
    second_factor, second_offset = _compute_key_transform(tiles, second_index)
    for row in range(tiles.values.shape[1]):
        prefetch(next_columns, (row, LANES - 1))
        prefetch(next_columns, (row, 2 * LANES - 1))
        first = load(tiles.values, (tile_index, row)) * first_factor - first_offset
        second = load(tiles.values, (second_index, row)) * second_factor - second_offset
        store_short_keys(keys, row, first, second, row_bits)
    sort_key_tile(keys)


@inlined
def _compute_key_transform(tiles: Tiles, tile_index: int) -> tuple[Lanes, Lanes]:
    """Compute the factor and offset that center a tile's values and fill the short keys' range.

    The factor is a power of two. The center is the median of the first, middle and last rows.
    """
    row_count = tiles.values.shape[1]
    min_value = load(tiles.min_values, tile_index)
    max_value = load(tiles.max_values, tile_index)
    scale = load(tiles.scale, tile_index)
    # `maximum` and `minimum` replace a missing value by their second argument.
    first = maximum(load(tiles.values, (tile_index, 0)), min_value)
    middle = maximum(load(tiles.values, (tile_index, row_count // 2)), min_value)
    last = minimum(load(tiles.values, (tile_index, row_count - 1)), max_value)
    center = maximum(minimum(first, middle), minimum(maximum(first, middle), last))
    radius = maximum(max_value * scale - center * scale, center * scale - min_value * scale)
    factor = round_down_to_power_of_two(0.9 * SHORT_KEY_RANGE / maximum(radius, 1e-17))
    factor = minimum(factor * scale, 2.0**1000)
    return factor, center * factor


@compiled
def _sort_with_long_keys(
    tiles: Tiles, first_tile: int, keys: Floats, row_bits: int, output: SortedTiles
) -> None:
    """Sort on the values' leading bits and then, after too many collisions, on the other bits."""
    for tile_index in range(first_tile, len(tiles.values)):
        tile = tiles.values[tile_index]
        values = output.values[tile_index]
        rows = output.row_indices[tile_index]
        min_value = load(tiles.min_values, tile_index)
        max_value = load(tiles.max_values, tile_index)
        # An offset wastes leading bits. Within a factor of two, subtraction is exact (Sterbenz).
        offset = where((max_value <= 2 * min_value) | (min_value >= 2 * max_value), min_value, 0)
        for row in range(len(tile)):
            store(keys, row, make_coarse_key(_normalize(load(tile, row), offset), row, row_bits))
        for attempt in range(2):
            if attempt:
                _refine_keys(keys, tile, rows, offset, row_bits)
            sort_key_tile(keys)
            if finalize_tile_sort(tiles, tile_index, keys, 0, row_bits, values, rows):
                break


@inlined
def _normalize(x: Lanes, offset: Lanes) -> Lanes:
    """Subtract `offset`, map NaN to infinity so that it sorts last, and map -0 to 0."""
    return minimum(x - offset, np.inf) + 0.0


@inlined
def _refine_keys(
    keys: Floats, tile: Floats, row_indices: Int32Array, offset: Lanes, row_bits: int
) -> None:
    """Replace sorted coarse `keys` by fine keys, which order each group of colliding keys."""
    group_start = broadcast_scalar(0)
    previous_key = load(keys, 0)
    for rank in range(len(tile)):
        key = load(keys, rank)
        store_row_indices(row_indices, rank, keys, 0, row_bits)
        group_start = where(has_same_leading_bits(key, previous_key, row_bits), group_start, rank)
        value = _normalize(gather(tile, row_indices, rank), offset)
        store(keys, rank, make_fine_key(group_start, value, key, row_bits))
        previous_key = key


@inlined
def finalize_tile_sort(
    tiles: Tiles,
    tile_index: int,
    keys: Array,
    first_lane: int,
    row_bits: int,
    values: Floats,
    row_indices: Int32Array,
) -> bool:
    """Fill `values` and `row_indices` for one tile in the order of `keys`, and repair collisions.

    The tile's keys start at `first_lane` of each row. Returns False if the repair gave up.
    """
    tile = tiles.values[tile_index]
    max_value = load(tiles.max_values, tile_index)
    scale = load(tiles.scale, tile_index)
    for rank in range(len(tile)):
        store_row_indices(row_indices, rank, keys, first_lane, row_bits)
    # This loop has no branch, so that many loads from a long tile are in flight at once.
    previous = broadcast_scalar(-np.inf)
    min_difference = broadcast_scalar(0)
    for rank in range(len(tile)):
        x = minimum(gather(tile, row_indices, rank), max_value) * scale
        store(values, rank, x)
        min_difference = minimum(x - previous, min_difference)
        previous = x
    return _try_insertion_sort(values, row_indices) if any_lane(min_difference < 0) else True


@inlined
def _try_insertion_sort(values: Floats, row_indices: Int32Array) -> bool:
    """Sort nearly sorted `values`, or return False. A move by one position needs no branch."""
    prefix_max = broadcast_scalar(-np.inf)
    carried = load(values, 0)
    carried_row = load(row_indices, 0)
    move_count = 0
    for rank in range(len(values) - 1):
        incoming = load(values, rank + 1)
        incoming_row = load(row_indices, rank + 1)
        is_inverted = incoming < carried
        smaller = where(is_inverted, incoming, carried)
        smaller_row = where(is_inverted, incoming_row, carried_row)
        carried = where(is_inverted, carried, incoming)
        carried_row = where(is_inverted, carried_row, incoming_row)
        store(values, rank, smaller)
        store(row_indices, rank, smaller_row)
        if any_lane(smaller < prefix_max):
            move_count += _insert_into_prefix(values, row_indices, rank)
            if move_count > _MAX_MOVES_PER_ROW * rank + _MOVE_SLACK:
                return False
        prefix_max = maximum(prefix_max, smaller)
    store(values, len(values) - 1, carried)
    store(row_indices, len(values) - 1, carried_row)
    return True


@inlined
def _insert_into_prefix(values: Floats, row_indices: Int32Array, rank: int) -> int:
    """Insert `values[rank]` into the sorted `values[:rank]`; return the longest move of a lane."""
    x = load(values, rank)
    row = load(row_indices, rank)
    position = rank
    while position > 0:
        previous = load(values, position - 1)
        previous_row = load(row_indices, position - 1)
        is_inverted = x < previous
        if not any_lane(is_inverted):
            break
        store(values, position, where(is_inverted, previous, x))
        store(row_indices, position, where(is_inverted, previous_row, row))
        x = where(is_inverted, x, previous)
        row = where(is_inverted, row, previous_row)
        position -= 1
    store(values, position, x)
    store(row_indices, position, row)
    return rank - position
