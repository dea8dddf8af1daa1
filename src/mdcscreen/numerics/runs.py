"""Columns as sorted runs of equal values, each with the sums of some row vectors over its rows.

The row vectors are the targets and any other length-n vectors that a score test needs summed. Runs
are all that a kernel reads. A continuous column is n runs of one row; a genotype is three runs; a
sparse column is one run per stored value and one run of zeros.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.simd.access import gather, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, minimum, where
from mdcscreen.numerics.sorting import Int32Array
from mdcscreen.numerics.tiles import Tiles

# Counting takes one pass per level. Heuristic: with more levels, sorting is as fast.
MAX_COUNTED_LEVELS = 5


class Runs(NamedTuple):
    """Runs in ascending order of value. Padding runs repeat the column's maximum."""

    values: Floats  # [tile, run, lane], scaled into [-2, 2]
    sizes: Floats | None  # [tile, run, lane], rows per run; None if every run is one row
    sum_indices: Int32Array  # [tile, run, lane], the run's index on the last axis of `sums`
    sums: Floats  # [row vector, sum index]
    observed_counts: Floats  # [tile, lane], non-missing rows

    @staticmethod
    def from_levels(values: Floats, sizes: Floats, sums: Floats) -> Runs:
        """Create runs from `sums` of shape [row vector, tile, run, lane]."""
        sum_indices = np.arange(values.size, dtype=np.int32).reshape(values.shape)
        return Runs(
            values, sizes, sum_indices, sums.reshape(len(sums), values.size), sizes.sum(axis=1)
        )


@inlined
def load_run_sizes(sizes: Floats | None, tile_index: int, run_index: int) -> Lanes:
    """Load from `Runs.sizes`. Numba resolves the test for None at compile time."""
    if sizes is None:
        return broadcast_scalar(1)
    return load(sizes, (tile_index, run_index))


@inlined
def load_observed_run_sizes(runs: Runs, tile_index: int, run_index: int) -> Lanes:
    """Load from `runs.sizes`, with 0 for the runs of missing values, which sort last."""
    observed_count = load(runs.observed_counts, tile_index)
    return _load_observed_sizes(runs.sizes, tile_index, run_index, observed_count)


@inlined
def _load_observed_sizes(
    sizes: Floats | None, tile_index: int, run_index: int, observed_count: Lanes
) -> Lanes:
    # A separate function, because Numba only prunes a test for None on an argument.
    if sizes is None:
        return where(run_index < observed_count, 1, 0)
    return load(sizes, (tile_index, run_index))


@inlined
def is_small_integer_range(min_value: Lanes, max_value: Lanes) -> Lanes:
    """Return whether both bounds are integers that span at most `MAX_COUNTED_LEVELS` integers."""
    is_narrow = max_value < min_value + MAX_COUNTED_LEVELS
    return is_integer(min_value) & is_integer(max_value) & is_narrow


@inlined
def is_integer(x: Lanes) -> Lanes:
    """Return whether `x` has no fractional part."""
    rounding_offset = 1.5 * 2.0**52  # float64 values near this are one apart
    return x + rounding_offset - rounding_offset == x


def count_integer_runs(tiles: Tiles, row_vectors: Floats) -> tuple[Runs, Array] | None:
    """Compute runs by counting, for the columns that hold only a few consecutive integers.

    Returns the runs and the [tile, lane] mask of the columns for which they are valid, or None if
    no column's range qualifies.
    """
    is_candidate = is_small_integer_range(tiles.min_values, tiles.max_values)
    if not is_candidate.any():
        return None
    ranges = tiles.max_values[is_candidate] - tiles.min_values[is_candidate]
    level_count = int(np.max(ranges, initial=0)) + 1
    runs = Runs.from_levels(*_count_levels(tiles, is_candidate, row_vectors, level_count))
    return runs, is_candidate & (runs.observed_counts == tiles.observed_counts)


@compiled
def _count_levels(
    tiles: Tiles, is_candidate: Array, row_vectors: Floats, level_count: int
) -> tuple[Floats, Floats, Floats]:
    tile_count, row_count, _ = tiles.values.shape
    values = np.zeros((tile_count, level_count, LANES))
    sizes = np.zeros((tile_count, level_count, LANES))
    sums = np.zeros((len(row_vectors), tile_count, level_count, LANES))
    for tile_index in range(tile_count):
        min_value = load(tiles.min_values, tile_index)
        max_value = load(tiles.max_values, tile_index)
        scale = load(tiles.scale, tile_index)
        for level in range(level_count if is_candidate[tile_index].any() else 0):
            value = min_value + level
            for vector_index in range(len(row_vectors)):
                size = broadcast_scalar(0)
                total = broadcast_scalar(0)
                for row in range(row_count):
                    is_match = load(tiles.values, (tile_index, row)) == value
                    size = where(is_match, size + 1, size)
                    total = where(is_match, total + row_vectors[vector_index, row], total)
                store(sums, (vector_index, tile_index, level), total)
                store(sizes, (tile_index, level), size)
            store(values, (tile_index, level), minimum(value, max_value) * scale)
    return values, sizes, sums


@compiled
def sum_by_label(codes: Floats, label_count: int, row_vectors: Floats) -> tuple[Floats, Floats]:
    """Count the rows of each label in tiles of `codes`, and sum `row_vectors` over those rows.

    Returns counts of shape [tile, label, lane] and sums of shape [row vector, tile, label, lane].
    """
    sizes = np.zeros((len(codes), label_count, LANES))
    sums = np.zeros((len(row_vectors), len(codes), label_count, LANES))
    for tile_index in range(len(codes)):
        for row in range(codes.shape[1]):
            for lane in range(LANES):
                code = codes[tile_index, row, lane]
                if code == code:
                    label = int(code)
                    sizes[tile_index, label, lane] += 1
                    for k in range(len(row_vectors)):
                        sums[k, tile_index, label, lane] += row_vectors[k, row]
    return sizes, sums


@compiled
def compute_linear_sums(runs: Runs, target_count: int) -> Floats:
    """Compute the sufficient statistics of a linear regression on each column.

    Returns shape [2 + `target_count`, tile, lane]: the column's mean, its centered sum of squares,
    and its centered inner products with the first `target_count` row vectors.
    """
    tile_count = len(runs.observed_counts)
    statistics = np.empty((2 + target_count, tile_count, LANES))
    for tile_index in range(tile_count):
        # Subtracting the minimum first avoids cancellation when the column has a large offset.
        min_value = load(runs.values, tile_index)
        total = broadcast_scalar(0)
        for run_index in range(runs.values.shape[1]):
            size = load_observed_run_sizes(runs, tile_index, run_index)
            total += size * (load(runs.values, (tile_index, run_index)) - min_value)
        mean = total / load(runs.observed_counts, tile_index)
        store(statistics, (0, tile_index), min_value + mean)
        for target_index in range(target_count):
            target_sums = runs.sums[target_index]
            sum_of_squares = broadcast_scalar(0)
            product = broadcast_scalar(0)
            for run_index in range(runs.values.shape[1]):
                size = load_observed_run_sizes(runs, tile_index, run_index)
                value = load(runs.values, (tile_index, run_index))
                x = where(size > 0, value - min_value - mean, 0)
                sum_of_squares += size * x * x
                product += x * gather(target_sums, runs.sum_indices, (tile_index, run_index))
            store(statistics, (1, tile_index), sum_of_squares)
            store(statistics, (2 + target_index, tile_index), product)
    return statistics
