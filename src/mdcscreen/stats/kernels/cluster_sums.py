"""A sketch's features, summed over the rows of each cluster: a subject, a level or a single row.

For centered features F and row weights w, a cluster's sum is Σ wᵢFᵢ over its complete rows i. With
the residuals as w, that is the cluster's contribution to the score F'r.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block, GenotypeBlock, LabelBlock, SparseBlock
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.counts import CountBlock
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, maximum, minimum, sqrt
from mdcscreen.stats.kernels.sketch import Sketch

# Limits weights × columns × clusters, and so a block's sums to 1 MB per feature.
MAX_SUMS_PER_FEATURE = 2**17


class ClusterAggregator:
    """Sums over clusters, given each row's cluster as `codes` from 0, and k-by-n `weights`.

    Attributes
    ----------
    weight_totals
        The [cluster, weight] sums over all rows.
    max_block_width
        The number of columns that `MAX_SUMS_PER_FEATURE` allows.
    """

    def __init__(self, codes: Indices, weights: Floats) -> None:
        self.codes = codes.astype(np.uint32)
        self.weights = np.ascontiguousarray(weights.T)
        self.weight_totals: Floats = np.column_stack([np.bincount(codes, w) for w in weights])
        tile_count = MAX_SUMS_PER_FEATURE // self.weight_totals.size // LANES
        self.max_block_width = max(tile_count, 1) * LANES

    def sum_features(
        self, block: Block, runs: Runs, sketch: Sketch, column_indices: Indices
    ) -> tuple[Floats, Floats, Floats]:
        """Compute Σ wF and Σ w over complete rows, as [weight, column, cluster, ...], and tr F'F.

        The time for a sparse column is linear in its stored values and in the clusters.
        """
        if sketch.knots is not None and sketch.knots.shape[1] - 1 > LANES:
            return self._sum_ramp_batches(block, runs, sketch.knots, column_indices)
        tile_indices, lanes = np.divmod(column_indices, LANES)
        is_indexed_by_row = isinstance(block, GenotypeBlock | LabelBlock | CountBlock)
        if is_indexed_by_row:
            index_map = block.compute_run_indices(runs, column_indices)
        else:
            row_indices = runs.sum_indices[tile_indices, :, lanes]
            index_map = row_indices.astype(np.int32, order="C", copy=False)
        # Features are measured from a sparse column's run of zeros, which then adds nothing. That
        # run has the largest entry of `sum_indices`.
        is_sparse = type(block) is SparseBlock
        origin_runs = index_map.argmax(axis=1) if is_sparse else np.zeros_like(tile_indices)
        # Empty arrays replace None, so that one compiled version serves both kinds of sketch.
        knots = np.empty((0, 0))
        values = np.empty((0, 0, 0, 0))
        if sketch.knots is not None:
            rank = sketch.knots.shape[1] - 1
            knots = sketch.knots[tile_indices, :, lanes]
            knots = knots.take(np.arange(LANES + 1), axis=1, mode="clip")
        else:
            assert sketch.values is not None
            rank = sketch.values.shape[2]
            values = sketch.values
        weight_sums = np.repeat(self.weight_totals.T[:, None], len(column_indices), axis=1)
        feature_sums = allocate_pooled_array((*weight_sums.shape, rank), np.float64)
        feature_sums[:] = 0
        traces = np.zeros(len(column_indices))
        columns = (runs.values, runs.observed_counts, knots, values, column_indices, origin_runs)
        outputs = (feature_sums, weight_sums, traces)
        _accumulate_sums(columns, index_map, is_indexed_by_row, self.codes, self.weights, outputs)
        return outputs

    def _sum_ramp_batches(
        self, block: Block, runs: Runs, knots: Floats, column_indices: Indices
    ) -> tuple[Floats, Floats, Floats]:
        """Call `sum_features` on `LANES` ramps at a time."""
        batches = [
            self.sum_features(
                block, runs, Sketch(knots=knots[:, k : k + LANES + 1]), column_indices
            )
            for k in range(0, knots.shape[1] - 1, LANES)
        ]
        feature_sums, weight_sums, traces = zip(*batches, strict=True)
        return np.concatenate(feature_sums, axis=-1), weight_sums[0], np.sum(traces, axis=0)


@compiled
def _accumulate_sums(
    columns: tuple[Floats, Floats, Floats, Floats, Indices, Indices],
    index_map: Array,
    is_indexed_by_row: bool,
    codes: Array,
    weights: Floats,
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    """Update `outputs` in place. The SIMD lanes hold the ramps of one column.

    `index_map` holds each row's run if `is_indexed_by_row`, and otherwise each run's row.
    """
    x, observed_counts, knots, values, column_indices, origin_runs = columns
    feature_sums, weight_sums, traces = outputs
    row_count, weight_count = weights.shape
    rank = feature_sums.shape[3]
    has_ramps = len(knots) > 0
    scratch = np.empty((3, rank + LANES))  # one row's features, their sums, their sums of squares
    for j in range(len(column_indices)):
        tile_index = column_indices[j] // LANES
        lane = column_indices[j] % LANES
        origin_run = origin_runs[j]
        lower_knots = upper_knots = slopes = origins = broadcast_scalar(0)
        ramp_sums = ramp_squares = broadcast_scalar(0)
        if has_ramps:
            lower_knots = load(knots, (j, 0))
            upper_knots = load(knots, (j, 1))
            slopes = sqrt(2 / maximum(upper_knots - lower_knots, 1e-300))
            origins = broadcast_scalar(x[tile_index, origin_run, lane])
            origins = minimum(maximum(origins, lower_knots), upper_knots)
        scratch[:] = 0
        for i in range(index_map.shape[1]):
            row = i if is_indexed_by_row else np.intp(index_map[j, i])
            run = np.intp(index_map[j, i]) if is_indexed_by_row else i
            if row >= row_count:  # padding, or the run of zeros
                continue
            cluster = codes[row]
            if run < 0 or (not is_indexed_by_row and run >= observed_counts[tile_index, lane]):
                for w in range(weight_count):  # the value is missing
                    weight_sums[w, j, cluster] -= weights[row, w]
                continue
            if has_ramps:
                ramps = broadcast_scalar(x[tile_index, run, lane])
                ramps = (minimum(maximum(ramps, lower_knots), upper_knots) - origins) * slopes
                ramp_sums += ramps
                ramp_squares += ramps * ramps
                if rank == LANES:
                    for w in range(weight_count):
                        total = load(feature_sums, (w, j, cluster)) + weights[row, w] * ramps
                        store(feature_sums, (w, j, cluster), total)
                    continue
                store(scratch, 0, ramps)
            for a in range(rank):
                if not has_ramps:
                    value = (
                        values[tile_index, run, a, lane] - values[tile_index, origin_run, a, lane]
                    )
                    scratch[0, a] = value
                    scratch[1, a] += value
                    scratch[2, a] += value * value
                for w in range(weight_count):
                    feature_sums[w, j, cluster, a] += weights[row, w] * scratch[0, a]
        if has_ramps:
            store(scratch, 1, ramp_sums)
            store(scratch, 2, ramp_squares)
        # Center the features. Their means overwrite the first row of `scratch`.
        for a in range(rank):
            scratch[0, a] = scratch[1, a] / (observed_counts[tile_index, lane] + 1e-300)
            traces[j] += scratch[2, a] - scratch[0, a] * scratch[1, a]
        for w in range(weight_count):
            for cluster in range(feature_sums.shape[2]):
                for a in range(rank):
                    feature_sums[w, j, cluster, a] -= weight_sums[w, j, cluster] * scratch[0, a]
