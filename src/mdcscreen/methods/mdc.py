"""MDC-SIS and MDC-SISQ: the squared martingale difference correlation (Shao and Zhang 2014).

For a column x and a centered response r on m non-missing rows,

    MDD² = -(1/m²) Σᵢₖ rᵢ rₖ |xᵢ - xₖ|    and    MDC² = MDD² / (var(r) dVar(x)),

where dVar is the distance variance. With several targets, their MDD² are summed and var(r) is the
Frobenius norm of their covariance matrix. Sorting x reduces the double sum to a single one.
"""

import numpy as np

from mdcscreen.methods.base import MeanMethod
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.moments import TargetMoments
from mdcscreen.numerics.runs import Runs, is_integer, is_small_integer_range
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, any_lane, broadcast_scalar
from mdcscreen.numerics.sorting import (
    MAX_ROWS_FOR_SHORT_KEYS,
    Int32Array,
    allocate_sort_buffers,
    finalize_tile_sort,
    sort_short_keys,
)
from mdcscreen.numerics.tiles import (
    Tiles,
    allocate_ranges,
    as_any_layout,
    copy_tile,
    create_empty_tiles,
)
from mdcscreen.stats.kernels.batched import BatchedDistanceKernel
from mdcscreen.stats.kernels.distance import DistanceKernel, compute_mdd_and_distance_variance

# With more targets the sort is a small part of the work, so the fused kernel saves little, and one
# call would delay an interrupt. The value is a heuristic that does not affect the scores.
MAX_FUSED_TARGETS = 16


class MDC(MeanMethod):
    title = "MDC-SIS"
    quantile_title = "MDC-SISQ"
    citation = "Shao and Zhang 2014"
    summary = (
        "The score is the squared martingale difference correlation, which is zero only if the "
        "conditional mean of the target does not depend on the column."
    )
    has_fast_path = True
    batch_kernel = BatchedDistanceKernel

    def create_kernel(self, runs: Runs) -> DistanceKernel:
        return DistanceKernel(runs)

    def score_block(self, block: Block) -> Floats:
        moments = block.compute_target_moments(self.targets, self.variance)
        return block.score_runs(lambda runs: _score_runs(runs, moments), self.targets)

    def score_leading_columns(self, columns: Array, ranges: Floats | None = None) -> Floats:
        row_count, column_count = columns.shape
        if row_count > MAX_ROWS_FOR_SHORT_KEYS or len(self.targets) > MAX_FUSED_TARGETS:
            return np.empty(0)
        tiles = create_empty_tiles(2, row_count)
        scores = allocate_pooled_array((column_count + 2 * LANES,), np.float64)
        keys, output = allocate_sort_buffers(tiles)
        index_bits = (row_count - 1).bit_length()
        runs = Runs(output.values, None, output.row_indices, self.targets, output.observed_counts)
        view = as_any_layout(columns)
        ranges = allocate_ranges(column_count) if ranges is None else ranges
        count = _sort_and_score(view, tiles, keys, index_bits, runs, self.variance, scores, ranges)
        return scores[:count]


@inlined
def _score_tile(
    runs: Runs, tile_index: int, counts: Lanes, target_means: Floats | None, variance: Lanes
) -> Lanes:
    """Compute MDC² for one tile. `target_means` is None if no value is missing."""
    mean = _load_target_mean(target_means, tile_index, 0)
    mdd, distance_variance = compute_mdd_and_distance_variance(runs, tile_index, 0, mean, counts)
    for target_index in range(1, len(runs.sums)):
        mean = _load_target_mean(target_means, tile_index, target_index)
        mdd += compute_mdd_and_distance_variance(runs, tile_index, target_index, mean, counts)[0]
    return mdd / (variance * distance_variance)


@inlined
def _load_target_mean(target_means: Floats | None, tile_index: int, target_index: int) -> Lanes:
    if target_means is None:
        return broadcast_scalar(0)
    return load(target_means, (tile_index, target_index))


@compiled
def _score_runs(runs: Runs, moments: TargetMoments) -> Floats:
    scores = np.empty_like(moments.observed_counts)
    for tile_index in range(len(scores)):
        counts = load(moments.observed_counts, tile_index)
        variance = load(moments.variance, tile_index)
        store(scores, tile_index, _score_tile(runs, tile_index, counts, moments.means, variance))
    return scores


@compiled
def _sort_and_score(
    view: Array,
    tiles: Tiles,
    keys: Int32Array,
    index_bits: int,
    runs: Runs,
    variance: float,
    scores: Floats,
    ranges: Floats,
) -> int:
    """Copy, sort and score two tiles at a time, in cache. Return the number of columns scored.

    It stops at a column that is not finite, or that has small integers, which blocks score by
    counting. `tiles`, `keys` and `runs` are workspace.
    """
    columns = view[0]
    row_count, column_count = columns.shape
    for start in range(0, column_count, 2 * LANES):
        for tile_index in range(2):
            copy_tile(columns, start + tile_index * LANES, None, tiles, tile_index, not start)
            min_values = load(tiles.min_values, tile_index)
            max_values = load(tiles.max_values, tile_index)
            store(ranges[0], start + tile_index * LANES, min_values)
            store(ranges[1], start + tile_index * LANES, max_values)
            has_missing = load(tiles.observed_counts, tile_index) < row_count
            has_infinite = (min_values == -np.inf) | (max_values == np.inf)
            is_countable = is_small_integer_range(min_values, max_values) & (
                min_values < max_values
            )
            for row in range(row_count if any_lane(is_countable) else 0):
                is_countable &= is_integer(load(tiles.values, (tile_index, row)))
            if any_lane(has_missing | has_infinite | is_countable):
                return start
        sort_short_keys(tiles, 0, keys, index_bits, columns[:, start + 2 * LANES :])
        for tile_index in range(2):
            offset = tile_index * LANES
            if not finalize_tile_sort(
                tiles, tile_index, keys, offset, index_bits, runs.values[0], runs.sum_indices[0]
            ):
                return start
            counts = broadcast_scalar(row_count)
            store(scores, start + offset, _score_tile(runs, 0, counts, None, variance))
    return int(column_count)
