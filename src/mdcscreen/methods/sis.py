"""SIS and SISQ: the squared Pearson correlation (Fan and Lv 2008).

For a centered column x and a centered response r on m non-missing rows, the score is
(x'r)² / (x'x m var(r)), so the kernel is A = xx'. With several targets, the squared products are
summed and var(r) is the Frobenius norm of their covariance matrix.
"""

import numpy as np

from mdcscreen.methods.base import MeanMethod
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.moments import TargetMoments
from mdcscreen.numerics.runs import Runs, compute_linear_sums
from mdcscreen.numerics.simd.access import allocate_tiles, load, prefetch, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import (
    LANES,
    Lanes,
    any_lane,
    broadcast_scalar,
    maximum,
    minimum,
    where,
)
from mdcscreen.numerics.tiles import Tiles, allocate_ranges, as_any_layout, load_any_layout
from mdcscreen.stats.kernels.batched import BatchedLinearKernel
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.kernels.features import LinearKernel

# The fast path reads a row-major matrix in bands of rows, within panels of tiles whose accumulators
# (20 KiB) stay in the L1 cache. Both sizes are heuristics that do not affect the scores.
BAND_HEIGHT = 8
PANEL_TILE_COUNT = 64
# The fast path does not rescale, so it stops where squares could overflow or underflow.
MAX_SUM_OF_SQUARES = 1e200
MIN_RANGE = 1e-100


class SIS(MeanMethod):
    title = "SIS"
    quantile_title = "SISQ"
    citation = "Fan and Lv 2008"
    summary = (
        "The score is the squared Pearson correlation of the column and the target, which detects "
        "linear effects only."
    )
    group_metric = "sqeuclidean"
    has_fast_path = True
    batch_kernel = BatchedLinearKernel

    def create_kernel(self, runs: Runs) -> LinearKernel:
        return LinearKernel(runs)

    def create_categorical_kernel(self, runs: Runs) -> CategoricalKernel:
        return CategoricalKernel(runs, as_means=True)

    def score_block(self, block: Block) -> Floats:
        moments = block.compute_target_moments(self.targets, self.variance)
        if block.has_dense_tiles:  # They need no sort.
            return _score_tiles(block.tiles, self.targets, moments)
        runs = block.get_runs(self.targets)
        _, sum_of_squares, *products = compute_linear_sums(runs, len(self.targets))
        normalizer = sum_of_squares * block.observed_counts * moments.variance
        return np.asarray(np.square(products).sum(axis=0) / normalizer)

    def score_leading_columns(self, columns: Array, ranges: Floats | None = None) -> Floats:
        if len(self.targets) > 1:
            return np.empty(0)
        scores = allocate_pooled_array((columns.shape[1] + LANES,), np.float64)
        accumulators = allocate_tiles(PANEL_TILE_COUNT, 5)
        view = as_any_layout(columns)
        ranges = allocate_ranges(columns.shape[1]) if ranges is None else ranges
        count = _score_in_place(view, self.targets[0], self.variance, accumulators, scores, ranges)
        return scores[:count]


@inlined
def _center_sum_of_squares(total: Lanes, sum_of_squares: Lanes, counts: Lanes) -> Lanes:
    """Compute Σ(x - x̄)². Callers shift x by one of its values, which avoids cancellation."""
    return sum_of_squares - total * total / counts


@compiled
def _score_tiles(tiles: Tiles, targets: Floats, moments: TargetMoments) -> Floats:
    scores = np.empty_like(tiles.observed_counts)
    target_count, row_count = targets.shape
    for tile_index in range(len(scores)):
        scale = load(tiles.scale, tile_index)
        counts = load(tiles.observed_counts, tile_index)
        # The first value, or the minimum if that is missing.
        origin = maximum(load(tiles.values, tile_index), load(tiles.min_values, tile_index)) * scale
        total = sum_of_squares = squared_products = broadcast_scalar(0)
        for target_index in range(target_count):
            total = sum_of_squares = product = broadcast_scalar(0)
            for row in range(row_count):
                x = load(tiles.values, (tile_index, row)) * scale - origin
                x = where(x == x, x, 0)
                total = total + x
                sum_of_squares = sum_of_squares + x * x
                product = product + x * targets[target_index, row]
            product -= total * load(moments.means, (tile_index, target_index))
            squared_products += product * product
        centered_squares = _center_sum_of_squares(total, sum_of_squares, counts)
        normalizer = centered_squares * counts * load(moments.variance, tile_index)
        store(scores, tile_index, squared_products / normalizer)
    return scores


@compiled
def _score_in_place(
    view: Array,
    target: Floats,
    variance: float,
    accumulators: Floats,
    scores: Floats,
    ranges: Floats,
) -> int:
    """Read each value once, in memory order. Return the number of columns scored."""
    columns = view[0]
    row_count, column_count = columns.shape
    is_row_major = abs(columns.strides[1]) < abs(columns.strides[0])
    band_height = BAND_HEIGHT if is_row_major else row_count
    for panel_start in range(0, column_count, PANEL_TILE_COUNT * LANES):
        panel_stop = min(panel_start + PANEL_TILE_COUNT * LANES, column_count)
        for band_start in range(0, row_count, band_height):
            band_stop = min(band_start + band_height, row_count)
            for tile_start in range(panel_start, panel_stop, LANES):
                tile_index = (tile_start - panel_start) // LANES
                origin = load_any_layout(columns, 0, tile_start)
                total = sum_of_squares = product = broadcast_scalar(0)
                min_values = max_values = origin
                if band_start:
                    total = load(accumulators, (tile_index, 0))
                    sum_of_squares = load(accumulators, (tile_index, 1))
                    product = load(accumulators, (tile_index, 2))
                    min_values = load(accumulators, (tile_index, 3))
                    max_values = load(accumulators, (tile_index, 4))
                for row in range(band_start, band_stop):
                    prefetch(columns, (row + 2 * BAND_HEIGHT, tile_start))
                    value = load_any_layout(columns, row, tile_start)
                    x = value - origin
                    total = total + x
                    sum_of_squares = sum_of_squares + x * x
                    product = product + x * target[row]
                    min_values = minimum(value, min_values)
                    max_values = maximum(value, max_values)
                is_large_or_nan = ~(sum_of_squares < MAX_SUM_OF_SQUARES)
                is_small = (min_values < max_values) & (max_values - min_values < MIN_RANGE)
                if any_lane(is_large_or_nan | is_small):
                    return panel_start
                state = (total, sum_of_squares, product, min_values, max_values)
                for index, accumulator in enumerate(state):
                    store(accumulators, (tile_index, index), accumulator)
                if band_stop == row_count:
                    counts = broadcast_scalar(row_count)
                    centered_squares = _center_sum_of_squares(total, sum_of_squares, counts)
                    normalizer = centered_squares * row_count * variance
                    store(scores, tile_start, product * product / normalizer)
                    store(ranges[0], tile_start, min_values)
                    store(ranges[1], tile_start, max_values)
    return int(column_count)
