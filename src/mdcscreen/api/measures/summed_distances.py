"""The matrix Σⱼ |xᵢⱼ - xₖⱼ| of the joint test. U-centering is linear, so it follows the sum."""

from functools import partial
from itertools import pairwise

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.data.sources.base import to_dense
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Floats, Indices
from mdcscreen.numerics.simd.access import load
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, maximum, reduce_sum
from mdcscreen.stats.kernels.distance_matrix import (
    compute_mean_distances,
    compute_u_centering_offsets,
)

# The values in one panel of columns: 512 KB, which fits in a typical L2 cache.
_PANEL_VALUES = 2**16
# Trades load balance across threads against the overhead of a task.
_ROWS_PER_TASK = 32


def compute_summed_distances(inputs: Inputs, row_indices: Indices) -> Floats:
    """Return the rows `row_indices` of the matrix, in one pass over X.

    A column with missing values is U-centered here on its own complete rows. The caller's
    U-centering of the sum then leaves its contribution unchanged.
    """
    source = inputs.data.source
    row_count = source.shape[0]
    panel_width = max(_PANEL_VALUES // row_count // LANES, 1) * LANES
    tasks = np.array_split(row_indices, -(-len(row_indices) // _ROWS_PER_TASK))
    band = np.zeros((len(row_indices), row_count))
    for start, stop in pairwise(source.get_span_boundaries().tolist()):
        columns = np.ascontiguousarray(to_dense(source.read(start, stop)), dtype=np.float64)
        for index in np.flatnonzero(np.isinf(columns).any(axis=0)):
            inputs.check_not_infinite(inputs.data.get_column_name(start + index), columns[:, index])
        missing_counts = np.isnan(columns).sum(axis=0)
        is_usable = row_count - missing_counts >= MIN_ROW_COUNT
        is_incomplete = is_usable & (missing_counts > 0)
        if is_incomplete.any():
            band -= _compute_centering_terms(columns[:, is_incomplete], row_indices)
        padded_columns = np.full((row_count, -(-(stop - start) // LANES) * LANES), np.nan)
        np.copyto(padded_columns[:, : stop - start], columns, where=is_usable)
        sum_distances = partial(_sum_distances, padded_columns, panel_width)
        band += np.vstack(map_in_threads(sum_distances, tasks, n_jobs=None, progress=False))
    band[np.arange(len(row_indices)), row_indices] = 0
    return band


def _compute_centering_terms(columns: Floats, row_indices: Indices) -> Floats:
    """Return the rows `row_indices` of the terms that U-centering subtracts for `columns`."""
    is_observed = ~np.isnan(columns)
    offsets = compute_u_centering_offsets(compute_mean_distances(columns), is_observed.sum(axis=0))
    return np.asarray(offsets[row_indices] @ is_observed.T + is_observed[row_indices] @ offsets.T)


@compiled
def _sum_distances(x: Floats, panel_width: int, row_indices: Indices) -> Floats:
    """Return Σⱼ |xᵢⱼ - xₖⱼ| for i in `row_indices` and all k. `maximum` maps a NaN term to 0.

    The width of `x` and `panel_width` are multiples of LANES. Two rows share each load of xₖ.
    """
    row_count = len(x)
    last_index = len(row_indices) - 1
    distances = np.zeros((len(row_indices) + 1, row_count))  # with a spare row for an odd count
    for panel_start in range(0, x.shape[1], panel_width):
        panel_stop = min(panel_start + panel_width, x.shape[1])
        for index in range(0, len(row_indices), 2):
            first_row = row_indices[index]
            second_row = row_indices[min(index + 1, last_index)]
            for k in range(row_count):
                first_sum = broadcast_scalar(0)
                second_sum = broadcast_scalar(0)
                for j in range(panel_start, panel_stop, LANES):
                    value = load(x, (k, j))
                    first_sum += maximum(abs(load(x, (first_row, j)) - value), 0)
                    second_sum += maximum(abs(load(x, (second_row, j)) - value), 0)
                distances[index, k] += reduce_sum(first_sum)
                distances[index + 1, k] += reduce_sum(second_sum)
    return distances[:-1]
