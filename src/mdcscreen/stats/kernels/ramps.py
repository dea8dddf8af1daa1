"""Ramps: the features that sketch the distance kernel A = 2 Σ gᵢ hᵢhᵢ' (see `distance`).

A ramp is the mean of the step functions hᵢ between two knots, weighted by their spacings gᵢ. Before
scaling, it is f(x) = clip(x - lower knot, 0, width). Summation by parts gives f'u = Σ gᵢ Sᵢ over
the ramp's spacings, where Sᵢ is the sum of the row vector u above spacing i. So one descending pass
over a column serves all of its ramps, and `LANES` row vectors at once.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.runs import Runs, load_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, any_lane, broadcast_scalar, maximum, sqrt, where
from mdcscreen.stats.kernels.sketch import UNWEIGHTED

# In a symmetric column a midpoint falls on a boundary. This keeps rounding from deciding its side.
_BOUNDARY_TOLERANCE = 1e-9
# The entries of a ramp's parameters.
_WIDTH = 0
_SLOPE = 1
_MEAN = 2


@compiled
def compute_ramp_knots(runs: Runs, ramp_count: int) -> Floats:
    """Choose [tile, knot, lane] knots among the values of each column.

    They divide ∫ √(G(1 - G)) dx evenly, where G is the empirical distribution function, which
    approximately minimizes the trace of A - FF'.
    """
    values = runs.values
    tile_count, run_count, _ = values.shape
    knots = np.empty((tile_count, ramp_count + 1, LANES))
    midpoints = allocate_tiles(1, run_count)[0]  # the integral up to the middle of each spacing
    for tile_index in range(tile_count):
        m = load(runs.observed_counts, tile_index)
        rows_below = integral = broadcast_scalar(0)
        for i in range(run_count - 1):
            rows_below += load_run_sizes(runs.sizes, tile_index, i)
            spacing = load(values, (tile_index, i + 1)) - load(values, (tile_index, i))
            increment = spacing * sqrt(maximum(rows_below * (m - rows_below), 0))
            store(midpoints, i, integral + increment / 2)
            integral += increment
        knot = load(values, tile_index)
        start = 0  # the earlier spacings lie below the boundary in every lane
        for k in range(ramp_count):
            boundary = integral * (k / ramp_count - _BOUNDARY_TOLERANCE)
            for i in range(start, run_count - 1):
                is_below = load(midpoints, i) < boundary
                if not any_lane(is_below):
                    break
                knot = where(is_below, load(values, (tile_index, i + 1)), knot)
                start += 0 if any_lane(~is_below) else 1
            store(knots, (tile_index, k), knot)
        store(knots, (tile_index, ramp_count), load(values, (tile_index, run_count - 1)))
    return knots


def compute_ramp_products(
    runs: Runs, knots: Floats, term_count: int, weight_indices: Indices
) -> tuple[Floats, Floats, Floats]:
    """Do as `compute_feature_products` does, for the ramps between `knots`."""
    is_weighted = weight_indices != UNWEIGHTED
    vector_indices = np.concatenate([np.arange(term_count), weight_indices[is_weighted]])
    packed_sums = allocate_tiles(max(-(-len(vector_indices) // LANES), 1), runs.sums.shape[1])
    # The constant vector has the slot after all of the packed ones.
    constant_slot = len(packed_sums) * LANES
    weight_slots = np.where(is_weighted, term_count - 1 + np.cumsum(is_weighted), constant_slot)
    return _compute_ramp_products(
        runs, knots, vector_indices, packed_sums, term_count, weight_slots
    )


@compiled
def _compute_ramp_products(
    runs: Runs,
    knots: Floats,
    vector_indices: Indices,
    packed_sums: Floats,
    term_count: int,
    weight_slots: Indices,
) -> tuple[Floats, Floats, Floats]:
    tile_count = len(knots)
    ramp_count = knots.shape[1] - 1
    term_products = np.empty((tile_count, term_count, ramp_count, LANES))
    grams = np.empty((len(weight_slots), tile_count, ramp_count, ramp_count, LANES))
    weight_totals = np.empty((len(weight_slots), tile_count, LANES))
    # [lane, moment, slot of u]. The moments are Σ uf for each ramp f, then each Σ uf², then Σ u.
    moments = np.empty((LANES, 2 * ramp_count + 1, len(packed_sums) * LANES + 1))
    slot_moments = allocate_tiles(1, 2 * ramp_count + 1)[0]
    parameters = allocate_tiles(ramp_count, 3)
    _pack_row_vectors(runs.sums, vector_indices, packed_sums)
    for tile_index in range(tile_count):
        for pack in range(len(packed_sums)):
            for lane in range(LANES):
                _accumulate_moments(
                    runs, knots, tile_index, lane, packed_sums[pack], moments[lane], pack * LANES
                )
        _gather_slot(moments, moments.shape[2] - 1, slot_moments)
        row_count = load(runs.observed_counts, tile_index)
        for a in range(ramp_count):
            width = load(knots, (tile_index, a + 1)) - load(knots, (tile_index, a))
            store(parameters, (a, _WIDTH), width)
            store(parameters, (a, _SLOPE), sqrt(2 / maximum(width, 1e-300)))
            store(parameters, (a, _MEAN), load(slot_moments, a) / row_count)
        for k in range(term_count):
            _gather_slot(moments, k, slot_moments)
            total = load(slot_moments, 2 * ramp_count)
            for a in range(ramp_count):
                centered = load(slot_moments, a) - load(parameters, (a, _MEAN)) * total
                store(term_products, (tile_index, k, a), centered * load(parameters, (a, _SLOPE)))
        for w in range(len(weight_slots)):
            _gather_slot(moments, weight_slots[w], slot_moments)
            total = load(slot_moments, 2 * ramp_count)
            store(weight_totals, (w, tile_index), total)
            for a in range(ramp_count):
                sum_a = load(slot_moments, a)
                slope_a = load(parameters, (a, _SLOPE))
                mean_a = load(parameters, (a, _MEAN))
                for b in range(a + 1):
                    if a == b:
                        entry = load(slot_moments, ramp_count + a)
                    else:  # wherever ramp a is positive, each lower ramp equals its width
                        entry = sum_a * load(parameters, (b, _WIDTH))
                    mean_b = load(parameters, (b, _MEAN))
                    entry -= mean_a * load(slot_moments, b) + mean_b * (sum_a - mean_a * total)
                    entry *= slope_a * load(parameters, (b, _SLOPE))
                    store(grams, (w, tile_index, a, b), entry)
                    store(grams, (w, tile_index, b, a), entry)
    return term_products, grams, weight_totals


@inlined
def _pack_row_vectors(sums: Floats, vector_indices: Indices, packed_sums: Floats) -> None:
    """Transpose the rows `vector_indices` of `sums` to [pack, entry, lane], one per lane."""
    for pack in range(len(packed_sums)):
        indices = vector_indices[pack * LANES : (pack + 1) * LANES]
        for entry in range(sums.shape[1]):
            store(packed_sums, (pack, entry), broadcast_scalar(0))
            for lane in range(len(indices)):
                packed_sums[pack, entry, lane] = sums[np.uintp(indices[lane]), entry]


@inlined
def _accumulate_moments(
    runs: Runs,
    knots: Floats,
    tile_index: int,
    lane: int,
    packed_sums: Floats,
    moments: Floats,
    first_slot: int,
) -> None:
    """Write one column's `moments` for one pack of row vectors, and for the constant vector."""
    ramp_count = knots.shape[1] - 1
    observed_count = max(int(runs.observed_counts[tile_index, lane]), 1)
    i = (observed_count if runs.sizes is None else runs.values.shape[1]) - 1
    sum_above = load(packed_sums, np.uintp(runs.sum_indices[tile_index, i, lane]))
    rows_above = get_run_size_in_lane(runs.sizes, tile_index, i, lane)
    upper = runs.values[tile_index, i, lane]
    for ramp in range(ramp_count - 1, -1, -1):
        knot = knots[tile_index, ramp, lane]
        first_moment = second_moment = broadcast_scalar(0)
        ramp_sum = ramp_square_sum = 0.0
        while i > 0 and runs.values[tile_index, np.uintp(i - 1), lane] >= knot:
            i -= 1
            run_index = np.uintp(i)
            lower = runs.values[tile_index, run_index, lane]
            spacing = upper - lower
            square_increment = spacing * (2 * (lower - knot) + spacing)
            upper = lower
            first_moment += spacing * sum_above
            second_moment += square_increment * sum_above
            ramp_sum += spacing * rows_above
            ramp_square_sum += square_increment * rows_above
            sum_above += load(packed_sums, np.uintp(runs.sum_indices[tile_index, run_index, lane]))
            rows_above += get_run_size_in_lane(runs.sizes, tile_index, run_index, lane)
        store(moments, (ramp, first_slot), first_moment)
        store(moments, (ramp_count + ramp, first_slot), second_moment)
        moments[ramp, -1] = ramp_sum
        moments[ramp_count + ramp, -1] = ramp_square_sum
    store(moments, (2 * ramp_count, first_slot), sum_above)
    moments[-1, -1] = rows_above


@inlined
def _gather_slot(moments: Floats, slot: int, slot_moments: Floats) -> None:
    """Copy one row vector's `moments` to `slot_moments`, as [moment, lane]."""
    for moment in range(len(slot_moments)):
        for lane in range(LANES):
            slot_moments[moment, lane] = moments[lane, moment, np.uintp(slot)]


@inlined
def get_run_size_in_lane(
    sizes: Floats | None, tile_index: int, run_index: int | np.uintp, lane: int
) -> float:
    """Read one entry of `Runs.sizes`."""
    if sizes is None:
        return 1.0
    return float(sizes[tile_index, run_index, lane])
