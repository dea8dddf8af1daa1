"""DC-SIS: the squared distance correlation (Li, Zhong and Zhu 2012).

The score is dCov²(x, y) / (dVar(x) dVar(y)) on the m non-missing rows. Sorting x turns the double
sum into one over its spacings gᵢ: dCov² = (2/m²) Σ gᵢ Qᵢ, where -Qᵢ is the sum of y's
double-centered distances over all pairs of rows on one side of gᵢ. A prefix-sum tree over y's ranks
updates Qᵢ in O(log n) for each row.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.methods.base import QuadraticFormMethod
from mdcscreen.methods.capabilities import Capability
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, where
from mdcscreen.numerics.sorting import SortedTiles
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.distance import (
    DistanceKernel,
    compute_distance_variance,
    compute_response_kernel_sums,
)
from mdcscreen.stats.null_model.fitted import FittedNullModel

# Row k is 1 at the siblings that follow node k of the tree.
_LATER_SIBLINGS = np.triu(np.ones((LANES, LANES)), 1)


class _SortedResponse(NamedTuple):
    values: Floats  # standardized, ascending
    row_indices: Indices  # the row of each entry of `values`
    ranks: Indices  # the inverse of `row_indices`


class DC(QuadraticFormMethod):
    title = "DC-SIS"
    citation = "Li et al. 2012"
    summary = (
        "The score is the squared distance correlation, which is zero only if the column and the "
        "response are independent, so it detects effects on the variance as well as on the mean."
    )
    capabilities = frozenset(
        {Capability.COVARIATES, Capability.ITERATE, Capability.NOISE_FLOOR, Capability.PVALUES}
    )

    def __init__(self, null_model: FittedNullModel) -> None:
        order = np.argsort(null_model.values, kind="stable")
        self.y = _SortedResponse(standardize(null_model.values)[order], order, np.argsort(order))

    def create_kernel(self, runs: Runs) -> DistanceKernel:
        return DistanceKernel(runs)

    def compute_response_sums(self, block: Block) -> KernelSums:
        return compute_response_kernel_sums(self.y.values[self.y.ranks], block)

    def score_block(self, block: Block) -> Floats:
        return _score_tiles(block.tiles.values, block.sorted_tiles, self.y)


@compiled
def _score_tiles(unsorted_x: Floats, x: SortedTiles, y: _SortedResponse) -> Floats:
    row_count = len(y.values)
    scores = np.empty_like(x.observed_counts)
    # These three are in y's order.
    is_observed = allocate_tiles(1, row_count)
    y_tile = allocate_tiles(1, row_count)
    row_means = allocate_tiles(1, row_count)[0]
    # The levels take ⌈n/8⌉ + ⌈n/64⌉ + ... vectors: under n/7, plus one a level for rounding up.
    tree = allocate_tiles(2, row_count // 7 + 16).reshape((2, -1))
    for rank in range(row_count):
        store(y_tile, (0, rank), broadcast_scalar(y.values[rank]))
    for tile_index in range(len(scores)):
        counts = load(x.observed_counts, tile_index)
        for rank in range(row_count):
            value = load(unsorted_x, (tile_index, y.row_indices[rank]))
            store(is_observed, (0, rank), where(value == value, 1, 0))
        # `scores` holds the grand mean of y's distances, then dCov², and finally the score.
        grand_means = _compute_mean_distances(y.values, is_observed[0], counts, row_means)
        store(scores, tile_index, grand_means)
        for lane in range(LANES):
            grand_mean = scores[tile_index, lane]
            count = int(x.observed_counts[tile_index, lane])
            total = 0.0
            # From each end to the middle, since Qᵢ loses precision as its side grows.
            for positions in range(0, count // 2, 1), range(count - 1, count // 2, -1):
                total += _sum_over_spacings(
                    x, tile_index, lane, positions, y, row_means, grand_mean, tree
                )
            scores[tile_index, lane] = 2 * total / count**2 if count else 0
        x_variance = compute_distance_variance(x.values, None, tile_index, counts)
        y_variance = compute_distance_variance(y_tile, is_observed, 0, counts)
        normalizer = x_variance * y_variance
        store(scores, tile_index, where(normalizer > 0, load(scores, tile_index) / normalizer, 0))
    return scores


@inlined
def _compute_mean_distances(
    sorted_y: Floats, is_observed: Floats, counts: Lanes, row_means: Floats
) -> Lanes:
    """Write each y's mean distance to the non-missing rows' y, and return the mean of those."""
    total = count_below = sum_below = sum_of_means = broadcast_scalar(0)
    for rank in range(len(sorted_y)):
        total += load(is_observed, rank) * sorted_y[rank]
    inverse_counts = 1 / counts
    for rank in range(len(sorted_y)):
        count_below = count_below + load(is_observed, rank)
        sum_below = sum_below + load(is_observed, rank) * sorted_y[rank]
        distance_sum = (2 * count_below - counts) * sorted_y[rank] + total - 2 * sum_below
        row_mean = distance_sum * inverse_counts
        store(row_means, rank, row_mean)
        sum_of_means += load(is_observed, rank) * row_mean
    return sum_of_means * inverse_counts


@inlined
def _sum_over_spacings(
    x: SortedTiles,
    tile_index: int,
    lane: int,
    positions: range,
    y: _SortedResponse,
    row_means: Floats,
    grand_mean: float,
    tree: Floats,
) -> float:
    """Compute Σ gᵢ Qᵢ for one column, adding the rows at `positions` of sorted x one at a time."""
    for node in range(0, tree.shape[1], LANES):
        store(tree, (0, node), broadcast_scalar(0))
        store(tree, (1, node), broadcast_scalar(0))
    # Over the rows added so far: their number, Σy, Σ|yᵢ - yₖ| over pairs, and Σ of row means.
    count = y_sum = distance_sum = row_mean_sum = total = 0.0
    for position in positions:
        rank = y.ranks[x.row_indices[tile_index, position, lane]]
        value = y.values[rank]
        count_below, sum_below = _insert_value(tree, len(y.ranks), rank, value)
        distance_sum += (2 * count_below - count) * value + y_sum - 2 * sum_below
        count += 1
        y_sum += value
        row_mean_sum += row_means[rank, lane]
        next_x = x.values[tile_index, position + positions.step, lane]
        spacing = abs(next_x - x.values[tile_index, position, lane])
        total += spacing * (
            2 * count * row_mean_sum - 2 * distance_sum - count * count * grand_mean
        )
    return total


@inlined
def _insert_value(tree: Floats, node_count: int, rank: int, value: float) -> tuple[float, float]:
    """Add `value` at leaf `rank`, and return the count and the sum of the values of lower rank.

    `tree` is [count or sum, node], with `node_count` leaves first. A node holds the totals of its
    earlier siblings. Eight siblings are one vector, so an update is one addition for each level.
    """
    count_below = sum_below = 0.0
    level_start = 0
    while node_count > 1:
        node = np.uintp(level_start + rank)
        count_below += tree[0, node]
        sum_below += tree[1, node]
        siblings = level_start + (rank & -LANES)
        is_later = load(_LATER_SIBLINGS, rank & (LANES - 1))
        store(tree, (0, siblings), load(tree, (0, siblings)) + is_later)
        store(tree, (1, siblings), load(tree, (1, siblings)) + is_later * value)
        node_count = (node_count + LANES - 1) >> 3
        level_start += LANES * node_count
        rank >>= 3
    return count_below, sum_below
