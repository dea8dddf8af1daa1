"""QaSIS: the effect of a spline of the column on a quantile of y (He, Wang and Hong 2013).

The score is meanᵢ (f(xᵢ) - q)², where q is the τ quantile of y and f is the quantile regression of
y on a continuous linear spline with knots at the terciles of x. If several fits minimize the check
loss, the score is the minimum over them.

A fit to m < n non-missing rows has a larger null variance. No factor corrects that, since the
quantiles of counts move in jumps and those of long tails are unstable. So the sample is augmented
with n - m pseudo-rows that pair x and y on a lattice, and thus add neither signal nor noise. Their
weight leaves the non-missing rows a fraction √(m / n) of the total. The empirical process then has
the variance of a complete column, 1 / n, for any distribution of y.
"""

import math
from typing import NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.methods.base import Method
from mdcscreen.methods.capabilities import Capability
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, maximum, minimum
from mdcscreen.numerics.simplex import (
    ANCHOR_ROW,
    ANCHOR_X,
    ANCHOR_Y,
    HAT_COUNT,
    HAT_CROSS_SUM,
    HAT_SQUARE_SUM,
    SimplexWorkspace,
    allocate_simplex_workspace,
    solve_simplex,
)
from mdcscreen.numerics.sorting import Int32Array, SortedTiles
from mdcscreen.numerics.splines import interpolate_sorted
from mdcscreen.stats.null_model.fitted import FittedNullModel

# A guard against cycling. A fit takes about ten simplex steps, and a few dozen with many ties.
MAX_SIMPLEX_STEPS = 2000
# The squares of deviations in this range are normal float64 numbers, with a margin.
MIN_RESPONSE_SCALE = 1e-151
MAX_RESPONSE_SCALE = 1e153
# A third of the column counts as one value if its range is under this fraction of the gaps between
# the thirds. It is a heuristic bound on rounding error.
TERCILE_TIE_TOLERANCE = 1e-5
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


class QuantileTarget(NamedTuple):
    """The response minus its `tau` quantile, divided by its typical magnitude."""

    y: Floats
    y_order: Indices
    tau: float


class QaSIS(Method):
    title = quantile_title = "QaSIS"
    citation = "He et al. 2013"
    summary = (
        "The score is the mean squared distance between the response's quantile and its quantile "
        "regression on a linear spline of the column, in squared units of the response."
    )
    capabilities = frozenset(
        {Capability.TAU, Capability.COVARIATES, Capability.ITERATE, Capability.NOISE_FLOOR}
    )
    requires_tau = True

    def __init__(self, null_model: FittedNullModel) -> None:
        tau = float(null_model.response.tau[0])
        # Subtracting an observed value first keeps a large offset from rounding the quantile.
        y = null_model.values - np.quantile(null_model.values, tau, method="nearest")
        y -= np.quantile(y, tau)
        magnitudes = np.abs(y[y != 0]) if y.any() else np.ones(1)
        if np.median(magnitudes) < MIN_RESPONSE_SCALE or magnitudes.max() > MAX_RESPONSE_SCALE:
            raise InputError(
                "QaSIS scores are in squared units of the response, which are too large or too "
                "small for floating point; rescale the response"
            )
        self.y_scale = float(2 ** np.round(np.log2(np.median(magnitudes))))
        self.target = QuantileTarget(y / self.y_scale, np.argsort(y), tau)

    def score_block(self, block: Block) -> Floats:
        scores = np.zeros_like(block.observed_counts)
        workspace = allocate_simplex_workspace(block.row_count)
        if not _fit_columns(block.sorted_tiles, self.target, workspace, scores, MAX_SIMPLEX_STEPS):
            raise ArithmeticError(
                f"a quantile regression of QaSIS did not converge in {MAX_SIMPLEX_STEPS} steps"
            )
        # Augmentation has already shrunk a signal by m / n, so cancel the scorer's shrinkage.
        scores *= block.row_count / np.maximum(block.observed_counts, 1)
        return scores * self.y_scale**2


@compiled
def _fit_columns(
    columns: SortedTiles,
    target: QuantileTarget,
    workspace: SimplexWorkspace,
    scores: Floats,
    max_steps: int,
) -> bool:
    """Add each fit's mean square to `scores`, and return whether all fits converged."""
    row_count = len(target.y)
    run_starts = np.empty(row_count, np.intp)
    index_buffer = np.empty(row_count, np.intp)
    weights = np.empty(row_count)
    for position in range(row_count, len(workspace.x)):
        workspace.x[position] = -np.inf  # Every hat function is 0 on the padding.
    for tile_index in range(len(columns.observed_counts)):
        for lane in range(LANES):
            observed_count = int(columns.observed_counts[tile_index, lane])
            x = columns.values[tile_index, :, lane]
            if observed_count <= HAT_COUNT or x[0] == x[observed_count - 1]:
                continue
            has_missing = observed_count < row_count
            row_indices = columns.row_indices[tile_index, :, lane]
            has_ties = _copy_column(workspace, x, row_indices, observed_count, target.y)
            if has_ties or has_missing:
                _sort_ties(workspace, row_indices, observed_count, target, run_starts, index_buffer)
            if has_missing:
                _augment_rows(workspace, observed_count, target, run_starts, index_buffer, weights)
            _build_hat_basis(workspace, row_count)
            squared_weight_sum = _apply_weights(workspace, weights) if has_missing else row_count
            if not solve_simplex(workspace, row_count, target.tau, max_steps):
                return False
            # The Gram matrix of the hat functions is tridiagonal.
            for hat in range(HAT_COUNT):
                coefficient = workspace.cardinals[hat, ANCHOR_Y]
                next_coefficient = workspace.cardinals[min(hat + 1, HAT_COUNT - 1), ANCHOR_Y]
                sum_of_squares = coefficient * (
                    coefficient * workspace.sums[HAT_SQUARE_SUM, hat]
                    + 2 * next_coefficient * workspace.sums[HAT_CROSS_SUM, hat]
                )
                scores[tile_index, lane] += sum_of_squares / squared_weight_sum
    return True


@inlined
def _copy_column(
    workspace: SimplexWorkspace, x: Floats, row_indices: Int32Array, observed_count: int, y: Floats
) -> bool:
    """Copy the non-missing rows, without an offset that would round the knots. Return if x ties."""
    origin = min(max(0.0, x[0]), x[observed_count - 1])
    previous_value = np.nan
    has_ties = False
    for position in range(observed_count):
        value = x[position] - origin
        workspace.x[position] = value
        workspace.y[position] = y[np.uintp(row_indices[position])]
        has_ties |= value == previous_value
        previous_value = value
    return has_ties


@inlined
def _sort_ties(
    workspace: SimplexWorkspace,
    row_indices: Int32Array,
    observed_count: int,
    target: QuantileTarget,
    run_starts: Indices,
    next_positions: Indices,
) -> None:
    """Sort y within each run of equal x, so that the fit does not depend on the order of the rows.

    `run_starts` receives the first position of each row's run, or -1 where x is missing.
    """
    run_start = 0
    for position in range(len(row_indices)):
        if not position or workspace.x[position] != workspace.x[position - 1]:
            run_start = position
        run_starts[row_indices[position]] = run_start if position < observed_count else -1
        next_positions[position] = position
    for row in target.y_order:
        run_start = run_starts[row]
        if run_start >= 0:
            workspace.y[next_positions[run_start]] = target.y[row]
            next_positions[run_start] += 1


@inlined
def _augment_rows(
    workspace: SimplexWorkspace,
    observed_count: int,
    target: QuantileTarget,
    run_starts: Indices,
    donor_rows: Indices,
    weights: Floats,
) -> None:
    """Insert the n - m pseudo-rows on a golden-ratio lattice, and subtract the new quantile."""
    row_count = len(run_starts)
    pseudo_count = row_count - observed_count
    # The ratio n / m is taken in residual degrees of freedom.
    inflation = math.sqrt((row_count - HAT_COUNT) / (observed_count - HAT_COUNT))
    pseudo_weight = observed_count * (inflation - 1) / pseudo_count
    quantile = _select_donors(
        target, run_starts, observed_count, pseudo_weight, donor_rows, weights
    )
    stride = int(pseudo_count * _INVERSE_GOLDEN_RATIO + 0.5)
    while math.gcd(stride, pseudo_count) > 1:
        stride += 1
    remaining = pseudo_count
    for position in range(observed_count - 1, -1, -1):
        x = workspace.x[position]
        y = workspace.y[position]
        while (remaining - 0.5) * observed_count >= position * pseudo_count:
            donor_row = donor_rows[(remaining * stride + pseudo_count // 2) % pseudo_count]
            workspace.x[position + remaining] = x
            workspace.y[position + remaining] = target.y[donor_row] - quantile
            weights[position + remaining] = pseudo_weight
            remaining -= 1
        workspace.x[position + remaining] = x
        workspace.y[position + remaining] = y - quantile
        weights[position + remaining] = 1


@inlined
def _select_donors(
    target: QuantileTarget,
    run_starts: Indices,
    observed_count: int,
    pseudo_weight: float,
    donor_rows: Indices,
    suffix_minima: Floats,
) -> float:
    """Choose the pseudo-rows' y to restore the distribution of all y. Return the new quantile.

    The deficit at y is the cumulative weight that the full sample implies, minus the number of
    non-missing rows up to y. Added weight cannot decrease in y, so it follows the mean of the
    deficit's prefix maximum and its suffix minimum.
    """
    row_count = len(run_starts)
    y = target.y
    order = target.y_order
    pseudo_count = row_count - observed_count
    total_weight = observed_count + pseudo_weight * pseudo_count
    observed_below = observed_count
    min_deficit = np.inf
    for rank in range(row_count - 1, -1, -1):
        if rank == row_count - 1 or y[order[rank]] < y[order[rank + 1]]:
            min_deficit = min(min_deficit, total_weight * (rank + 1) / row_count - observed_below)
        suffix_minima[rank] = min_deficit
        observed_below -= run_starts[order[rank]] >= 0
    donor_count = 0
    max_deficit = 0.0
    quantile = np.nan
    for rank, row in enumerate(order):
        observed_below += run_starts[row] >= 0
        if rank == row_count - 1 or y[row] < y[order[rank + 1]]:
            max_deficit = max(max_deficit, total_weight * (rank + 1) / row_count - observed_below)
            while (
                donor_count < pseudo_count
                and (2 * donor_count + 1) * pseudo_weight < max_deficit + suffix_minima[rank]
            ):
                donor_rows[donor_count] = row
                donor_count += 1
            weight_below = observed_below + pseudo_weight * donor_count
            if math.isnan(quantile) and weight_below >= total_weight * target.tau:
                quantile = y[row]
    return float(quantile)


@inlined
def _apply_weights(workspace: SimplexWorkspace, weights: Floats) -> float:
    """Multiply each row, and thus its check loss, by its weight. Return Σ weight²."""
    squared_weight_sum = 0.0
    for position, weight in enumerate(weights):
        workspace.y[position] *= weight
        for hat in range(HAT_COUNT):
            workspace.hats[hat, position] *= weight
        squared_weight_sum += weight * weight
    return squared_weight_sum


@inlined
def _build_hat_basis(workspace: SimplexWorkspace, row_count: int) -> None:
    """Evaluate the hat functions, and start from the fit 0, with an anchor at each hat's peak."""
    x = workspace.x
    anchors = workspace.anchors
    for hat in range(HAT_COUNT):
        store(anchors, hat, broadcast_scalar(0))
        anchors[hat, hat] = 1
        anchors[hat, ANCHOR_X] = np.inf
        anchors[hat, ANCHOR_ROW] = -1
    knot_count = 0
    for knot in _compute_knots(x, row_count):
        if not knot_count or knot > anchors[knot_count - 1, ANCHOR_X]:
            anchors[knot_count, ANCHOR_X] = knot
            knot_count += 1
    for hat in range(HAT_COUNT):
        peak = anchors[hat, ANCHOR_X]
        # No x lies beyond the end knots, so the outer sides only need a nonzero width.
        left_knot = anchors[hat - 1, ANCHOR_X] if hat else peak - 8
        right_knot = anchors[hat + 1, ANCHOR_X] if hat + 1 < knot_count else peak + 8
        left_slope = 1 / (peak - left_knot)
        right_slope = 1 / (right_knot - peak)
        for position in range(0, row_count, LANES):
            left_side = (load(x, position) - left_knot) * left_slope
            right_side = (right_knot - load(x, position)) * right_slope
            values = maximum(minimum(left_side, right_side), 0)
            store(
                workspace.hats, (hat, position), values if hat < knot_count else broadcast_scalar(0)
            )


@inlined
def _compute_knots(x: Floats, row_count: int) -> tuple[float, float, float, float]:
    """Return the ends and the terciles of sorted `x`, adjusted so that the basis has full rank.

    On the data, a knot between an end and the nearest other value equals a knot at that value.
    """
    min_x = x[0]
    max_x = x[row_count - 1]
    first_interior = 1
    last_interior = row_count - 2
    while x[first_interior] == min_x:
        first_interior += 1
    while x[last_interior] == max_x:
        last_interior -= 1
    lower_knot = interpolate_sorted(x, (row_count - 1) / 3)
    upper_knot = interpolate_sorted(x, 2 * (row_count - 1) / 3)
    if min_x < lower_knot < max_x:
        lower_knot = min(max(lower_knot, x[first_interior]), x[last_interior])
    if min_x < upper_knot < max_x:
        upper_knot = min(max(upper_knot, x[first_interior]), x[last_interior])
    # If each third is one value up to rounding, knots in the gaps would give four hat functions
    # for three values.
    middle_first = (row_count + 1) // 3
    middle_last = 2 * (row_count - 1) // 3
    max_range = max(
        x[middle_first - 1] - min_x, x[middle_last] - x[middle_first], max_x - x[middle_last + 1]
    )
    min_gap = min(x[middle_first] - x[middle_first - 1], x[middle_last + 1] - x[middle_last])
    if middle_first <= middle_last and max_range < TERCILE_TIE_TOLERANCE * min_gap:
        lower_knot = x[middle_first]
        upper_knot = x[middle_last]
    return min_x, lower_knot, upper_knot, max_x
