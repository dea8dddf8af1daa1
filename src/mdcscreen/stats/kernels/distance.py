"""The kernel of MDD: the double-centered negative distances of one column (Shao and Zhang 2014).

A column has m complete rows in sorted runs. Let gᵢ be the spacing above run i, rᵢ the number of
rows up to and including that run, and hᵢ the centered indicator of those rows. Then

    A = 2 Σ gᵢ hᵢhᵢ'
    MDD² = (2/m²) Σ gᵢ Cᵢ², where Cᵢ is the sum of the centered target up to run i
    dVar² = (4/m⁴) Σ gᵢ (m - rᵢ)² (2 Σₖ₍ₖ<ᵢ₎ gₖ rₖ² + gᵢ rᵢ²)

So every sum over A takes linear time. No term is negative, so nothing cancels, and ties need no
special case because their spacing is zero.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes, load_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, any_lane, broadcast_scalar, sqrt, where
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.ramps import compute_ramp_knots
from mdcscreen.stats.kernels.sketch import Sketch

# The sketch's rank. A - FF' has about 1 / rank of A's trace, and the cost of F'DF is quadratic.
RAMP_COUNT = 8
REFINED_RAMP_COUNT = 24
# The sketch is exact for a column with at most this many runs.
_MAX_EXACT_RUN_COUNT = 3


class DistanceKernel(Kernel):
    """Aᵢₖ = -|xᵢ - xₖ|, double-centered. Its sketch has at most `ramp_count` ramps."""

    def __init__(self, runs: Runs, ramp_count: int = RAMP_COUNT) -> None:
        super().__init__(runs)
        self.ramp_count = ramp_count

    def compute_statistic(self, target_count: int) -> Floats:
        return _compute_statistic(self.runs, target_count)

    def compute_sums(self) -> KernelSums:
        return KernelSums.from_array(_compute_sums(self.runs))

    def compute_sketch(self) -> Sketch:
        # Unless it is exact, a column's sketch must not depend on the run count of its block.
        run_count = self.runs.values.shape[1]
        ramp_count = self.ramp_count if run_count > _MAX_EXACT_RUN_COUNT else max(run_count - 1, 1)
        knots = compute_ramp_knots(self.runs, ramp_count)
        return Sketch(knots=knots, linear_coefficients=np.sqrt(np.diff(knots, axis=1) / 2))

    def refine_sketch(self) -> DistanceKernel | None:
        if self.runs.values.shape[1] <= _MAX_EXACT_RUN_COUNT:
            return None
        return DistanceKernel(self.runs, REFINED_RAMP_COUNT)

    def compute_features(self, column_indices: Indices) -> Floats:
        """Compute knots only for the tiles of `column_indices`, always with `RAMP_COUNT` ramps."""
        tile_indices, lanes = np.divmod(column_indices, LANES)
        runs = self.runs._replace(
            values=self.runs.values[tile_indices],
            sizes=None if self.runs.sizes is None else self.runs.sizes[tile_indices],
            observed_counts=self.runs.observed_counts[tile_indices],
        )
        sketch = DistanceKernel(runs).compute_sketch()
        return sketch.evaluate_features(runs, LANES * np.arange(len(lanes)) + lanes)


def compute_response_kernel_sums(y: Floats, block: Block, as_counts: bool = False) -> KernelSums:
    """Sum over the distance kernel of `y`, on the complete rows of each column of `block`.

    With `as_counts`, each value of `y` is first replaced by the count of values at or below it.
    """
    responses = y[:, None]
    if not block.is_complete:
        responses = np.where(np.isnan(np.hstack(list(block.tiles.values))), np.nan, responses)
    response_block = Block.from_array(responses)
    runs = response_block.get_runs(np.empty((0, len(y))))
    values = runs.values / response_block.scale[:, None]
    if as_counts:
        is_last_of_ties = np.diff(values, axis=1, append=np.inf) > 0
        ranks = np.where(is_last_of_ties, np.arange(1, len(y) + 1)[:, None], np.inf)
        max_ranks = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
        values = np.minimum(max_ranks, runs.observed_counts[:, None])
    sums = DistanceKernel(runs._replace(values=values)).compute_sums()
    return sums.take_columns(np.arange(responses.shape[1]))


@inlined
def compute_mdd_and_distance_variance(
    runs: Runs, tile_index: int, target_index: int, target_mean: Lanes, m: Lanes
) -> tuple[Lanes, Lanes]:
    """Compute MDD² of one target and dVar, for one tile of columns with `m` complete rows.

    The arithmetic of dVar hides the latency of the gathers. The compiler removes it if the caller
    ignores that result.
    """
    sums = runs.sums[target_index]
    cumulative_sum = total = broadcast_scalar(0)
    state = (broadcast_scalar(0), broadcast_scalar(0), broadcast_scalar(0))
    for i in range(runs.values.shape[1] - 1):
        spacing = _load_spacing(runs.values, tile_index, i)
        size = load_run_sizes(runs.sizes, tile_index, i)
        cumulative_sum += gather(sums, runs.sum_indices, (tile_index, i)) - target_mean * size
        total += spacing * cumulative_sum * cumulative_sum
        state = _update_variance_state(state, spacing, size, m)
    return 2 * total / (m * m), sqrt(state[2]) * 2 / (m * m)


@inlined
def compute_distance_variance(
    values: Floats, sizes: Floats | None, tile_index: int, m: Lanes
) -> Lanes:
    """Compute dVar for one tile of sorted columns with `m` complete rows."""
    state = (broadcast_scalar(0), broadcast_scalar(0), broadcast_scalar(0))
    for i in range(values.shape[1] - 1):
        spacing = _load_spacing(values, tile_index, i)
        state = _update_variance_state(state, spacing, load_run_sizes(sizes, tile_index, i), m)
    return sqrt(state[2]) * 2 / (m * m)


@inlined
def _update_variance_state(
    state: tuple[Lanes, Lanes, Lanes], spacing: Lanes, size: Lanes, m: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Add one run to `state`, which is rᵢ, Σ gₖ rₖ² and the outer sum of dVar²."""
    rows_below, previous_inner_sum, outer_sum = state
    rows_below = rows_below + size
    rows_above = m - rows_below
    inner_sum = previous_inner_sum + spacing * (rows_below * rows_below)
    outer_sum = outer_sum + spacing * (rows_above * rows_above) * (previous_inner_sum + inner_sum)
    return rows_below, inner_sum, outer_sum


@inlined
def _load_spacing(values: Floats, tile_index: int, run_index: int) -> Lanes:
    return load(values, (tile_index, run_index + 1)) - load(values, (tile_index, run_index))


@compiled
def _compute_statistic(runs: Runs, target_count: int) -> Floats:
    tile_count, run_count, _ = runs.values.shape
    statistics = np.empty((target_count, tile_count * LANES))
    for tile_index in range(tile_count):
        m = load(runs.observed_counts, tile_index)
        # The targets are already centered, unless values are missing.
        needs_centering = runs.sizes is not None or any_lane(m < run_count)
        for k in range(target_count):
            sums = runs.sums[k]
            total = broadcast_scalar(0)
            for i in range(run_count if needs_centering else 0):
                is_observed = load_observed_run_sizes(runs, tile_index, i) > 0
                total += where(is_observed, gather(sums, runs.sum_indices, (tile_index, i)), 0)
            mean = where(m == run_count, 0, total / m) if runs.sizes is None else total / m
            mdd_squared, _ = compute_mdd_and_distance_variance(runs, tile_index, k, mean, m)
            store(statistics, (k, tile_index * LANES), m * m * mdd_squared)
    return statistics


@compiled
def _compute_sums(runs: Runs) -> Floats:
    tile_count, run_count, _ = runs.values.shape
    sums = np.empty((10, tile_count, LANES))
    workspace = allocate_tiles(run_count, 4)
    for tile_index in range(tile_count):
        traces, first_entry = _compute_traces(runs, tile_index)
        entry_sums = _compute_entry_sums(runs, tile_index, first_entry, workspace)
        row_count = load(runs.observed_counts, tile_index)
        for field_index, field in enumerate((*traces, *entry_sums, row_count)):
            store(sums, (field_index, tile_index), field)
    return sums


@inlined
def _compute_traces(runs: Runs, tile_index: int) -> tuple[tuple[Lanes, Lanes, Lanes, Lanes], Lanes]:
    """Compute the traces of A, A², A³ and A⁴, and the entry A₁₁.

    A's eigenvalues are the reciprocals of those of a Stieltjes string on [0, 1], with the masses
    2mgᵢ at the positions rᵢ / m. The shooting method gives the coefficients eₖ of det(I + sA), and
    Newton's identities convert them to traces.
    """
    m = load(runs.observed_counts, tile_index)
    inverse_count = 1 / m
    position = first_entry = broadcast_scalar(0)
    e1 = e2 = e3 = e4 = slope1 = slope2 = slope3 = slope4 = broadcast_scalar(0)
    for i in range(runs.values.shape[1] - 1):
        # Missing values move the position past 1, where there is no mass. The final step is then
        # negative, and returns to 1.
        step = load_run_sizes(runs.sizes, tile_index, i) * inverse_count
        mass = 2 * m * _load_spacing(runs.values, tile_index, i)
        position += step
        e1 += step * slope1
        e2 += step * slope2
        e3 += step * slope3
        e4 += step * slope4
        slope1 += mass * position
        slope2 += mass * e1
        slope3 += mass * e2
        slope4 += mass * e3
        first_entry += mass * (1 - position) * (1 - position)
    step = 1 - position
    e1 += step * slope1
    e2 += step * slope2
    e3 += step * slope3
    e4 += step * slope4
    square_trace = e1 * e1 - 2 * e2
    cube_trace = e1 * (square_trace - e2) + 3 * e3
    fourth_power_trace = e1 * (cube_trace + e3) - e2 * square_trace - 4 * e4
    return (e1, square_trace, cube_trace, fourth_power_trace), first_entry * inverse_count


@inlined
def _compute_entry_sums(
    runs: Runs, tile_index: int, first_entry: Lanes, workspace: Floats
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Compute the five fields of `KernelSums` that follow the traces.

    For runs i ≤ k, Aᵢₖ = uᵢ + vₖ, so a sum over pairs needs only cumulative sums of powers of u.
    There are three passes so that the accumulators of each fit in the registers.
    """
    values = runs.values
    run_count = values.shape[1]
    inverse_count = 1 / load(runs.observed_counts, tile_index)
    u = rows_below = diagonal_squares = diagonal_cubes = broadcast_scalar(0)
    v = first_entry
    for i in range(run_count):
        previous_value = load(values, (tile_index, max(i - 1, 0)))
        double_spacing = 2 * (load(values, (tile_index, i)) - previous_value)
        increment = double_spacing * rows_below * inverse_count
        size = load_observed_run_sizes(runs, tile_index, i)
        u += increment
        v += increment - double_spacing
        for field_index, field in enumerate((u, v, size, rows_below)):
            store(workspace, (i, field_index), field)
        run_squares = size * (u + v) * (u + v)
        diagonal_squares += run_squares
        diagonal_cubes += run_squares * (u + v)
        rows_below += size

    # u1, u2 and u3 are the sums of u, u² and u³ over the rows below the current run.
    u1 = u2 = u3 = cubes = weighted_squares = broadcast_scalar(0)
    for i in range(run_count):
        u = load(workspace, (i, 0))
        v = load(workspace, (i, 1))
        size = load(workspace, (i, 2))
        cross_sum = u2 + v * u1
        square_sum = cross_sum + v * (u1 + v * load(workspace, (i, 3)))
        cubes += size * (u3 + v * (u2 + square_sum + cross_sum))
        weighted_squares += size * (u + v) * square_sum
        run_sum = size * u
        u1 += run_sum
        u2 += run_sum * u
        u3 += run_sum * u * u

    # d0, d1 and d2 are the sums of d, du and du² over the same rows, where d is the diagonal.
    d0 = d1 = d2 = diagonal_form = within_form = broadcast_scalar(0)
    for i in range(run_count):
        u = load(workspace, (i, 0))
        v = load(workspace, (i, 1))
        size = load(workspace, (i, 2))
        run_sum = size * (u + v)
        cross_sum = d1 + v * d0
        weighted_squares += size * (d2 + v * (d1 + cross_sum))
        diagonal_form += run_sum * cross_sum
        if runs.sizes is not None:
            within_form += run_sum * run_sum * (u + v)
        d0 += run_sum
        d1 += run_sum * u
        d2 += run_sum * u * u
    # A pair of rows within one run adds d³ to each of the last three sums.
    within_runs = diagonal_cubes if runs.sizes is None else within_form
    return (
        diagonal_squares,
        diagonal_cubes,
        weighted_squares + within_runs,
        2 * cubes + within_runs,
        2 * diagonal_form + within_runs,
    )
