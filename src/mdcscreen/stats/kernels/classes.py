"""The distance kernel applied to the indicators of all classes, in one pass over each column.

Class c has the fraction π of the n rows, so its residuals are r = indicator - π. With the total
distance dᵢ = Σₖ |xᵢ - xₖ| of each row,

    Q = -Σᵢₖ rᵢrₖ |xᵢ - xₖ| = -W + 2π Σ_c dᵢ - π² Σ dᵢ,

where W sums the distances within the class. In sorted order a row adds 2 (mx - s) to W, if m
earlier rows of its class have the sum s. So a column costs its runs plus the number of classes.

The runs must be complete, and be single rows except for a sparse column's run of zeros.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.runs import Runs, load_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar
from mdcscreen.stats.kernels.distance import compute_distance_variance
from mdcscreen.stats.kernels.ramps import get_run_size_in_lane
from mdcscreen.stats.tails.linear_statistic import compute_bin_index
from mdcscreen.stats.tails.skovgaard import BIN_COUNT

# The running sums of one class in `compute_class_statistics`.
_COUNT, _SUM, _ABSOLUTE_SUM, _FORM = range(4)


class RowClasses(NamedTuple):
    """A partition of the rows."""

    codes: Array  # int32, by row, followed by the class count, which stands for any other run
    sizes: Floats  # by class

    @staticmethod
    def from_codes(codes: Indices) -> RowClasses:
        """Wrap the `codes` 0, 1, ... of the rows."""
        sizes = np.bincount(codes).astype(np.float64)
        return RowClasses(np.append(codes, len(sizes)).astype(np.int32), sizes)


@inlined
def _get_class(classes: RowClasses, sum_index: int) -> np.uintp:
    return np.uintp(classes.codes[min(np.uintp(sum_index), np.uintp(len(classes.codes) - 1))])


@compiled
def compute_class_statistics(runs: Runs, classes: RowClasses) -> tuple[Floats, Floats, Floats]:
    """Return Q and x'r as [column, class], and ‖A‖ by column. Columns include padding lanes."""
    tile_count, run_count, _ = runs.values.shape
    n = len(classes.codes) - 1.0
    class_count = len(classes.sizes)
    fractions = np.append(classes.sizes, 0) / n
    statistics = np.empty((tile_count * LANES, class_count))
    products = np.empty((tile_count * LANES, class_count))
    norms = np.empty(tile_count * LANES)
    sums = np.empty((LANES, class_count + 1, 4))
    x_lanes, distances, totals, absolute_totals, distance_totals = allocate_tiles(1, 5)[0]
    for tile_index in range(tile_count):
        # Values are measured from the implicit zeros, or else from the minimum.
        origin = load(runs.values, tile_index) * (1.0 if runs.sizes is None else 0.0)
        total = absolute_total = broadcast_scalar(0)
        for i in range(run_count):
            x = load(runs.values, (tile_index, i)) - origin
            total += load_run_sizes(runs.sizes, tile_index, i) * x
            absolute_total += load_run_sizes(runs.sizes, tile_index, i) * abs(x)
        sums[:] = 0
        rows_below = sum_below = distance_total = broadcast_scalar(0)
        for i in range(run_count):
            x = load(runs.values, (tile_index, i)) - origin
            size = load_run_sizes(runs.sizes, tile_index, i)
            distance = x * (2 * rows_below - n) + total - 2 * sum_below
            distance_total += size * distance
            rows_below += size
            sum_below += size * x
            store(x_lanes, 0, x)
            store(distances, 0, distance)
            for lane in range(LANES):
                c = _get_class(classes, runs.sum_indices[tile_index, i, lane])
                value = x_lanes[lane]
                within = sums[lane, c, _COUNT] * value - sums[lane, c, _SUM]
                sums[lane, c, _FORM] += fractions[c] * distances[lane] - within
                sums[lane, c, _COUNT] += 1
                sums[lane, c, _SUM] += value
                sums[lane, c, _ABSOLUTE_SUM] += abs(value)
        store(totals, 0, total)
        store(absolute_totals, 0, absolute_total)
        store(distance_totals, 0, distance_total)
        variance = compute_distance_variance(
            runs.values, runs.sizes, tile_index, broadcast_scalar(n)
        )
        store(norms, tile_index * LANES, n * variance)
        for lane in range(LANES):
            for k in range(class_count):
                zero_count = classes.sizes[k] - sums[lane, k, _COUNT]
                zero_term = fractions[k] * absolute_totals[lane] - sums[lane, k, _ABSOLUTE_SUM]
                half_form = sums[lane, k, _FORM] + zero_count * zero_term
                column = tile_index * LANES + lane
                statistics[column, k] = 2 * half_form - fractions[k] ** 2 * distance_totals[lane]
                products[column, k] = sums[lane, k, _SUM] - fractions[k] * totals[lane]
    return statistics, products, norms


class _RampColumn(NamedTuple):
    """One column, cut into the segments on which each ramp rises. Offsets are from their knots."""

    starts: Indices  # the first run of each segment, and the run count
    offsets: Floats  # by run
    cumulative_sums: Floats  # [run + 1, 2]: of the sizes, and of the sizes times the offsets
    moments: Floats  # [segment, 3]: the sums of 1, the offsets and their squares
    class_moments: Floats  # [class + 1, segment, 2]: the first two, within each class


@compiled
def summarize_class_directions(
    runs: Runs, knots: Floats, classes: RowClasses, column_indices: Indices, class_indices: Indices
) -> tuple[Floats, Floats, Floats]:
    """Describe each pair's direction a = FF'r / ‖F'r‖, for the ramps F between `knots`.

    Return (a'r)², a'a, and the histogram of a / ‖a‖ that `bin_by_stratum` would give, as its two
    fields by [pair, 1, bin]. The pairs of one column should be adjacent.
    """
    run_count = runs.values.shape[1]
    ramp_count = knots.shape[1] - 1
    n = len(classes.codes) - 1.0
    pair_count = len(column_indices)
    squared_scores = np.zeros(pair_count)
    variances = np.zeros(pair_count)
    histograms = np.zeros((2, pair_count, 1, BIN_COUNT))
    column = _RampColumn(
        np.empty(ramp_count + 1, np.intp),
        np.empty(run_count),
        np.zeros((run_count + 1, 2)),
        np.empty((ramp_count, 3)),
        np.empty((len(classes.sizes) + 1, ramp_count, 2)),
    )
    slopes = np.empty(ramp_count)  # of a, in each segment
    heights = np.empty(ramp_count + 1)  # a at each knot
    for pair in range(pair_count):
        tile_index, lane = divmod(column_indices[pair], LANES)
        column_knots = knots[tile_index, :, lane]
        if not pair or column_indices[pair] != column_indices[pair - 1]:
            _split_into_segments(runs, tile_index, lane, column_knots, classes, column)
        c = class_indices[pair]
        # By descending ramp: its product with r, and the sum of r in the segments above it.
        residuals_above = 0.0
        for k in range(ramp_count - 1, -1, -1):
            width = column_knots[k + 1] - column_knots[k]
            product = column.class_moments[c, k, 1] - classes.sizes[c] / n * column.moments[k, 1]
            product += width * residuals_above
            slopes[k] = 2 * product / width if width else 0
            squared_scores[pair] += slopes[k] * product
            residuals_above += (
                column.class_moments[c, k, 0] - classes.sizes[c] / n * column.moments[k, 0]
            )
        slopes /= np.sqrt(squared_scores[pair])
        heights[0] = total = 0.0
        for k in range(ramp_count):
            heights[k + 1] = heights[k] + slopes[k] * (column_knots[k + 1] - column_knots[k])
            total += heights[k] * column.moments[k, 0] + slopes[k] * column.moments[k, 1]
        heights -= total / n
        for k in range(ramp_count):
            count, offset_sum, square_sum = column.moments[k]
            cross_term = heights[k] * (heights[k] * count + 2 * slopes[k] * offset_sum)
            variances[pair] += cross_term + slopes[k] ** 2 * square_sum
        if variances[pair] > 0:
            counts = histograms[0, pair, 0]
            means = histograms[1, pair, 0]
            _bin_direction(column, heights, slopes, counts, means)
            for bin_index in range(BIN_COUNT):
                means[bin_index] /= max(counts[bin_index], 1e-300) * np.sqrt(variances[pair])
    return squared_scores, variances, histograms


@inlined
def _split_into_segments(
    runs: Runs, tile_index: int, lane: int, knots: Floats, classes: RowClasses, column: _RampColumn
) -> None:
    """Fill `column`. Each class's implicit zeros are those of its rows that no run names."""
    ramp_count = len(knots) - 1
    run_count = runs.values.shape[1]
    column.class_moments[:] = 0
    zero_segment = i = 0
    cumulative_size = cumulative_sum = 0.0
    for k in range(ramp_count):
        column.starts[k] = i
        upper_knot = knots[k + 1] if k + 1 < ramp_count else np.inf
        count = offset_sum = square_sum = 0.0
        while i < run_count and runs.values[tile_index, i, lane] < upper_knot:
            offset = runs.values[tile_index, i, lane] - knots[k]
            size = get_run_size_in_lane(runs.sizes, tile_index, i, lane)
            c = _get_class(classes, runs.sum_indices[tile_index, i, lane])
            column.class_moments[c, k, 0] += 1
            column.class_moments[c, k, 1] += offset
            count += size
            offset_sum += size * offset
            square_sum += size * offset * offset
            column.offsets[i] = offset
            i += 1
            column.cumulative_sums[i, 0] = cumulative_size + count
            column.cumulative_sums[i, 1] = cumulative_sum + offset_sum
        column.moments[k, 0] = count
        column.moments[k, 1] = offset_sum
        column.moments[k, 2] = square_sum
        cumulative_size += count
        cumulative_sum += offset_sum
        zero_segment = k if knots[k] <= 0 else zero_segment
    column.starts[ramp_count] = run_count
    for class_index in range(len(classes.sizes)):
        zero_count = classes.sizes[class_index]
        for k in range(ramp_count):
            zero_count -= column.class_moments[class_index, k, 0]
        column.class_moments[class_index, zero_segment, 0] += zero_count
        column.class_moments[class_index, zero_segment, 1] -= zero_count * knots[zero_segment]


@inlined
def _bin_direction(
    column: _RampColumn, heights: Floats, slopes: Floats, counts: Floats, sums: Floats
) -> None:
    """Count and sum a within each bin. It is monotone in a segment, so bisection finds edges."""
    max_height = 0.0
    for height in heights:
        max_height = max(max_height, abs(height))
    for k in range(len(slopes)):
        height = heights[k] / max_height
        slope = slopes[k] / max_height
        start = column.starts[k]
        while start < column.starts[k + 1]:
            bin_index = compute_bin_index(height + slope * column.offsets[start])
            last = start
            stop = column.starts[k + 1]
            while last + 1 < stop:
                middle = (last + stop) // 2
                is_inside = compute_bin_index(height + slope * column.offsets[middle]) == bin_index
                last = middle if is_inside else last
                stop = stop if is_inside else middle
            count = column.cumulative_sums[stop, 0] - column.cumulative_sums[start, 0]
            offset_sum = column.cumulative_sums[stop, 1] - column.cumulative_sums[start, 1]
            counts[bin_index] += count
            sums[bin_index] += heights[k] * count + slopes[k] * offset_sum
            start = stop
