"""The linear and distance kernels of a dense block, applied to many vectors r in float32.

The distance kernel gives r'Ar = 2 Σ gᵢ Cᵢ², for spacings gᵢ and cumulative sums Cᵢ of the centered
r in the column's order (see `distance`). Here the SIMD lanes hold vectors instead of columns, and
the vectors are stored in panels of `PANEL_WIDTH`.
"""

from collections.abc import Sequence

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.float32 import add_float32, broadcast_float32, multiply_float32
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar
from mdcscreen.numerics.sorting import SortedTiles

# Two registers of float32 values.
PANEL_WIDTH = 4 * LANES
# A run of ties is skipped if it has at least this fraction of the rows. A heuristic.
_MIN_SKIPPED_FRACTION = 1 / 8


def pack_panels(vectors: Sequence[Floats], dtype: type) -> Array:
    """Arrange `vectors` as [panel, row, vector]. The last one is repeated to fill its panel."""
    padded = np.array([*vectors, *[vectors[-1]] * (-len(vectors) % PANEL_WIDTH)])
    vector_count, row_count = padded.shape
    panels = allocate_pooled_array((vector_count // PANEL_WIDTH, row_count, PANEL_WIDTH), dtype)
    panels[:] = padded.reshape(-1, PANEL_WIDTH, row_count).transpose(0, 2, 1)
    return panels


class BatchedLinearKernel:
    """A = xx', for each centered column x of `block`."""

    def __init__(self, block: Block) -> None:
        self._columns = _center_columns(block.sorted_tiles, block.column_count)
        self._float32_columns = self._columns.astype(np.float32)

    def compute_statistics(self, panels: Array, out: Array) -> None:
        """Write r'Ar to `out` as [column, vector], for the centered vectors r in `panels`."""
        np.matmul(self._float32_columns, np.hstack(list(panels)), out=out)
        np.square(out, out=out)

    def multiply_vectors(self, vectors: Floats) -> Floats:
        """Multiply each column's kernel by its own entry of the [column, row] `vectors`."""
        return np.asarray(self._columns * np.einsum("jn,jn->j", self._columns, vectors)[:, None])

    def approximate_leading_eigenvectors(self) -> Floats:
        """Return a vector near each kernel's leading eigenvector, as [column, row]."""
        return self._columns


class BatchedDistanceKernel:
    """The distance kernel of each column of `block`, with the methods of `BatchedLinearKernel`."""

    def __init__(self, block: Block) -> None:
        shape = (block.column_count, block.row_count)
        self._sorted_tiles = block.sorted_tiles
        self._row_order = allocate_pooled_array(shape, np.uint32)
        self._spacings = allocate_pooled_array(shape, np.float32)
        self._stops = _plan_traversals(self._sorted_tiles, self._row_order, self._spacings)

    def compute_statistics(self, panels: Array, out: Array) -> None:
        _compute_statistics(
            self._row_order, self._spacings, self._stops, panels.view(float), out.view(float)
        )

    def multiply_vectors(self, vectors: Floats) -> Floats:
        return _multiply_vectors(self._row_order, self._spacings, self._stops, vectors)

    def approximate_leading_eigenvectors(self) -> Floats:
        """Take one step of the power method from the centered column."""
        return self.multiply_vectors(_center_columns(self._sorted_tiles, len(self._row_order)))


@compiled
def _center_columns(sorted_tiles: SortedTiles, column_count: int) -> Floats:
    """Return the centered columns as [column, row], with 0 for a missing value."""
    values = sorted_tiles.values
    centered = np.zeros((column_count, sorted_tiles.row_indices.shape[1]))
    for j in range(column_count):
        tile_index = j // LANES
        lane = j % LANES
        m = int(sorted_tiles.observed_counts[tile_index, lane])
        origin = values[tile_index, 0, lane]
        total = 0.0
        for i in range(m):
            total += values[tile_index, i, lane] - origin
        for i in range(m):
            row_index = np.uintp(sorted_tiles.row_indices[tile_index, i, lane])
            centered[j, row_index] = values[tile_index, i, lane] - origin - total / m
    return centered


@compiled
def _plan_traversals(sorted_tiles: SortedTiles, row_order: Array, spacings: Array) -> Array:
    """Write each column's `row_order`, and twice the spacing that follows each row in that order.

    The sums of a centered vector on the two sides of a spacing differ only in sign. So the longest
    run of ties, which is most of a genotype or a sparse column, need not be visited. The order has
    four segments: ascending up to that run, descending down to it, the run, and the missing values.
    Return the stops of the first three, as [column, segment].
    """
    values = sorted_tiles.values
    column_count, row_count = row_order.shape
    stops = np.empty((column_count, 3), np.uint32)
    for j in range(column_count):
        tile_index = j // LANES
        lane = j % LANES
        m = int(sorted_tiles.observed_counts[tile_index, lane])
        run_start = skip_start = skip_stop = 0
        for i in range(m):
            if values[tile_index, i, lane] > values[tile_index, run_start, lane]:
                run_start = i
            if i + 1 - run_start > skip_stop - skip_start:
                skip_start = run_start
                skip_stop = i + 1
        if skip_stop - skip_start < _MIN_SKIPPED_FRACTION * m:
            # Ending at the median keeps accumulated rounding errors away from the large spacings.
            skip_start = m // 2
            skip_stop = m // 2 + 1
        for i in range(row_count):
            rank = m - 1 - (i - skip_start) if skip_start <= i < m else i
            next_rank = min(max(rank + 1 if i < skip_start else rank - 1, 0), row_count - 1)
            row_order[j, i] = sorted_tiles.row_indices[tile_index, rank, lane]
            spacing = abs(values[tile_index, next_rank, lane] - values[tile_index, rank, lane])
            spacings[j, i] = 2 * spacing
        stops[j, 0] = skip_start
        stops[j, 1] = skip_start + m - skip_stop
        stops[j, 2] = m
    return stops


@compiled
def _compute_statistics(
    row_order: Array, spacings: Array, stops: Array, panels: Floats, out: Floats
) -> None:
    """`panels` and `out` are float64 views of float32 arrays. A panel has two halves."""
    row_count = np.uint32(row_order.shape[1])
    for panel in range(len(panels)):
        for j in range(len(row_order)):
            m = stops[j, 2]
            if m == row_count:
                low, high = _traverse_column(row_order, spacings, stops, j, panels, panel, None)
            else:
                # The sum over the missing rows is minus that over the complete rows.
                low = high = broadcast_scalar(0)
                for i in range(m, row_count):
                    low = add_float32(low, load(panels, (panel, row_order[j, i])))
                    high = add_float32(high, load(panels, (panel, row_order[j, i], LANES)))
                inverse_count = broadcast_float32(1 / m)
                shifts = (
                    multiply_float32(low, inverse_count),
                    multiply_float32(high, inverse_count),
                )
                low, high = _traverse_column(row_order, spacings, stops, j, panels, panel, shifts)
            store(out, (j, 2 * panel * LANES), low)
            store(out, (j, (2 * panel + 1) * LANES), high)


@inlined
def _traverse_column(
    row_order: Array,
    spacings: Array,
    stops: Array,
    j: int,
    panels: Floats,
    panel: int,
    shifts: tuple[Lanes, Lanes] | None,
) -> tuple[Lanes, Lanes]:
    """Compute 2 Σ gᵢCᵢ² of column j for both halves of a panel, which hides the adders' latency.

    `shifts` center the vectors on the column's complete rows.
    """
    low_total = high_total = broadcast_scalar(0)
    for segment in range(2):
        low_sum = high_sum = broadcast_scalar(0)
        for i in range(stops[j, 0] if segment else np.uint32(0), stops[j, segment]):
            low = load(panels, (panel, row_order[j, i]))
            high = load(panels, (panel, row_order[j, i], LANES))
            if shifts is not None:
                low = add_float32(low, shifts[0])
                high = add_float32(high, shifts[1])
            low_sum = add_float32(low_sum, low)
            high_sum = add_float32(high_sum, high)
            spacing = broadcast_float32(spacings[j, i])
            low_term = multiply_float32(multiply_float32(spacing, low_sum), low_sum)
            high_term = multiply_float32(multiply_float32(spacing, high_sum), high_sum)
            low_total = add_float32(low_total, low_term)
            high_total = add_float32(high_total, high_term)
    return low_total, high_total


@compiled
def _multiply_vectors(row_order: Array, spacings: Array, stops: Array, vectors: Floats) -> Floats:
    """A row's entry of Av is 2 Σ gᵢCᵢ over the spacings from it to the skipped run, centered."""
    products = np.zeros_like(vectors)
    terms = np.empty(row_order.shape[1])
    for j in range(len(row_order)):
        m = int(stops[j, 2])
        vector_mean = 0.0
        for i in range(m):
            vector_mean += vectors[j, row_order[j, i]]
        vector_mean /= m
        product_mean = 0.0
        start = 0
        for segment in range(2):
            stop = int(stops[j, segment])
            cumulative_sum = 0.0
            for i in range(start, stop):
                cumulative_sum += vectors[j, row_order[j, i]] - vector_mean
                terms[i] = spacings[j, i] * cumulative_sum
            entry = 0.0
            for i in range(stop - 1, start - 1, -1):
                entry += terms[i]
                products[j, row_order[j, i]] = entry
                product_mean += entry
            start = stop
        product_mean /= m
        for i in range(m):
            products[j, row_order[j, i]] -= product_mean
    return products
