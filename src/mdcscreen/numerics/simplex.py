"""Exact quantile regression on a linear spline, by a long-step simplex method.

The basis is four hat functions (linear B-splines), and the fit interpolates one anchor per hat. An
anchor is either a row, whose residual is then zero, or a free point, as all are at the start. The
cardinal spline of an anchor is 1 there and 0 at the other anchors. Each step adds a multiple of one
cardinal spline to the fit, for as long as the check loss decreases. If the minimizer is not unique,
further steps at constant loss minimize the fit's sum of squares, which makes it unique.

Lanes hold consecutive rows of one column, except in `_solve_cardinal_splines` and
`_choose_direction`, where lane k belongs to anchor k.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.buffers import allocate_aligned_bytes
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import inlined, inlined_before_typing
from mdcscreen.numerics.simd.lanes import (
    LANES,
    any_lane,
    broadcast_scalar,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    where,
)

HAT_COUNT = 4
# An anchor's fields are the values of the hats there, and then these. A free anchor's row is -1.
ANCHOR_Y, ANCHOR_X, ANCHOR_ROW, _ANCHOR_SCRATCH = range(HAT_COUNT, LANES)
# The sums over rows of: the hat, its square, its product with the next hat, and its product with
# the derivative of the check loss.
HAT_SUM, HAT_SQUARE_SUM, HAT_CROSS_SUM, HAT_GRADIENT_SUM = range(4)

# Below these fractions of the terms that it sums, a quantity is rounding error.
_SLOPE_TOLERANCE = 1e-11  # for a slope of the loss
_CANCELLATION_TOLERANCE = 1e-13  # for a residual or a rate
_LANE_INDICES = np.arange(float(LANES))


class SimplexWorkspace(NamedTuple):
    """The data and state of one regression. Per-row arrays are padded with zeros to whole lanes."""

    x: Floats  # ascending
    y: Floats  # scaled to a typical magnitude of 1
    hats: Floats  # [hat, row]; unused hats come last, and are zero
    anchors: Floats  # [anchor, field], in ascending order of `ANCHOR_X`
    # Substitutes for residuals of zero, far below rounding error. They order tied rows, which
    # prevents cycling. They never affect the fit, which is computed from the anchors' y.
    perturbations: Floats
    residuals: Floats
    rates: Floats  # the change of the fit per unit of step length
    crossings: Floats  # the step length at which each residual changes sign
    cardinals: Floats  # [hat, anchor], the coefficients of the cardinal splines
    sums: Floats  # [HAT_SUM and so on, hat]
    scratch: Floats


def allocate_simplex_workspace(max_row_count: int) -> SimplexWorkspace:
    """Allocate a zeroed workspace for regressions on at most `max_row_count` rows."""
    padded_count = -(-max_row_count // LANES) * LANES
    row_arrays = allocate_aligned_bytes((HAT_COUNT + 6) * padded_count * 8).view(np.float64)
    row_arrays = row_arrays.reshape(-1, padded_count)
    row_arrays[:] = 0
    hats = row_arrays[:HAT_COUNT]
    x, y, perturbations, residuals, rates, crossings = row_arrays[HAT_COUNT:]
    perturbations[:] = 1e-100 * np.random.default_rng(0).uniform(-1, 1, padded_count)
    anchors, cardinals, sums, scratch = np.zeros((4, HAT_COUNT, LANES))
    return SimplexWorkspace(
        x, y, hats, anchors, perturbations, residuals, rates, crossings, cardinals, sums, scratch
    )


@inlined_before_typing
def solve_simplex(state: SimplexWorkspace, row_count: int, tau: float, max_steps: int) -> bool:
    """Fit the `tau` quantile on the first `row_count` rows; return whether the loss is minimal.

    The coefficients of the fit are left in `state.cardinals[:, ANCHOR_Y]`.
    """
    _sum_hats(state, row_count)
    for row in range(0, row_count, LANES):
        y = load(state.y, row)
        is_padding = load(_LANE_INDICES, 0) >= row_count - row
        store(state.residuals, row, where(is_padding | (y != 0), y, load(state.perturbations, row)))
    for step in range(max_steps):
        _sum_gradients(state, row_count, tau)
        _solve_cardinal_splines(state.anchors, state.cardinals)
        anchor, sign, descent_rate, length = _choose_direction(state, tau)
        if anchor < 0 or (descent_rate <= 0 and step == max_steps - 1):
            return True
        first_crossing = _find_crossings(state, row_count, anchor, sign)
        if descent_rate > 0:
            length = _search_step_length(state, row_count, first_crossing, descent_rate, length)
        else:
            length = min(first_crossing, length)
        if not length < np.inf:
            break
        _apply_step(state, row_count, anchor, sign, length)
    return False


@inlined
def _sum_hats(state: SimplexWorkspace, row_count: int) -> None:
    for hat in range(HAT_COUNT):
        total = broadcast_scalar(0)
        square_sum = broadcast_scalar(0)
        cross_sum = broadcast_scalar(0)
        for row in range(0, row_count, LANES):
            value = load(state.hats, (hat, row))
            total += value
            square_sum += value * value
            cross_sum += value * load(state.hats, (min(hat + 1, HAT_COUNT - 1), row))
        state.sums[HAT_SUM, hat] = reduce_sum(total)
        state.sums[HAT_SQUARE_SUM, hat] = reduce_sum(square_sum)
        state.sums[HAT_CROSS_SUM, hat] = reduce_sum(cross_sum) * (hat + 1 < HAT_COUNT)


@inlined
def _sum_gradients(state: SimplexWorkspace, row_count: int, tau: float) -> None:
    sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0)
    for row in range(0, row_count, LANES):
        residual = load(state.residuals, row)
        derivative = where(residual > 0, tau, where(residual < 0, tau - 1, 0))
        sum0 += derivative * load(state.hats, (0, row))
        sum1 += derivative * load(state.hats, (1, row))
        sum2 += derivative * load(state.hats, (2, row))
        sum3 += derivative * load(state.hats, (3, row))
    for hat, total in enumerate((sum0, sum1, sum2, sum3)):
        state.sums[HAT_GRADIENT_SUM, hat] = reduce_sum(total)


@inlined
def _solve_cardinal_splines(anchors: Floats, cardinals: Floats) -> None:
    """Solve for the coefficients of the cardinal splines, and of the fit in lane `ANCHOR_Y`.

    The system is tridiagonal and totally positive, so it is stable without pivoting (de Boor and
    Pinkus 1977). It is solved anew at each step, so an ill-conditioned step affects no later one.
    """
    lane = load(_LANE_INDICES, 0)
    solution = broadcast_scalar(0)
    multiplier = 0.0
    for hat in range(HAT_COUNT):
        subdiagonal = anchors[hat, hat - 1] if hat else 0.0
        inverse_pivot = 1 / (anchors[hat, hat] - subdiagonal * multiplier)
        right_hand_side = where(lane == hat, 1, where(lane == ANCHOR_Y, anchors[hat, ANCHOR_Y], 0))
        solution = (right_hand_side - subdiagonal * solution) * inverse_pivot
        multiplier = anchors[hat, hat + 1] * inverse_pivot
        store(cardinals, hat, solution)
        anchors[hat, _ANCHOR_SCRATCH] = multiplier
    for hat in range(HAT_COUNT - 2, -1, -1):
        solution = load(cardinals, hat) - anchors[hat, _ANCHOR_SCRATCH] * solution
        store(cardinals, hat, solution)


@inlined
def _choose_direction(state: SimplexWorkspace, tau: float) -> tuple[int, float, float, float]:
    """Choose the steepest descent of the loss or, if there is none, of the fit's sum of squares.

    Returns the anchor (-1 at the optimum), the sign of its move, the rate at which the loss
    decreases, and a step length, which is only an initial guess if that rate is positive.
    """
    lane = load(_LANE_INDICES, 0)
    sums = state.sums
    cardinals = state.cardinals
    gradient = broadcast_scalar(0)
    rounding_error = broadcast_scalar(0)
    squared_norm = broadcast_scalar(0)  # of each cardinal spline
    fit_product = broadcast_scalar(0)  # its inner product with the fit
    is_row = broadcast_scalar(0)  # 1 if the anchor is a row, and 0 if it is free
    for hat in range(HAT_COUNT):
        previous_hat = max(hat - 1, 0)
        next_hat = min(hat + 1, HAT_COUNT - 1)
        coefficient = load(cardinals, hat)
        hat_product = sums[HAT_SQUARE_SUM, hat] * coefficient
        hat_product += sums[HAT_CROSS_SUM, hat] * load(cardinals, next_hat)
        previous_cross_sum = sums[HAT_CROSS_SUM, previous_hat] if hat else 0.0
        hat_product += previous_cross_sum * load(cardinals, previous_hat)
        squared_norm += hat_product * coefficient
        fit_product += hat_product * cardinals[hat, ANCHOR_Y]
        gradient += sums[HAT_GRADIENT_SUM, hat] * coefficient
        rounding_error += _SLOPE_TOLERANCE * sums[HAT_SUM, hat] * abs(coefficient)
        is_row = where(lane == hat, state.anchors[hat, ANCHOR_ROW] >= 0, is_row)
    upward_rate = gradient - (1 - tau) * is_row
    downward_rate = -gradient - tau * is_row
    descent_rate = maximum(upward_rate, downward_rate) - rounding_error
    sign = where(upward_rate > downward_rate, 1, -1)
    # The Newton step, if the density of the residuals at zero is about 1/4.
    length = 4 * descent_rate / squared_norm
    gain = where((lane < HAT_COUNT) & (descent_rate > 0), descent_rate * length, 0)
    if not any_lane(gain > 0):
        descent_rate = broadcast_scalar(0)
        sign = where(fit_product < 0, 1, -1)
        length = abs(fit_product) / squared_norm
        rate = where(fit_product < 0, upward_rate, downward_rate)
        keeps_loss = (lane < HAT_COUNT) & (rate >= -rounding_error)
        gain = abs(fit_product) * length
        fit_squared_norm = reduce_sum(where(lane == ANCHOR_Y, squared_norm, 0))
        gain = where(keeps_loss & (gain > 1e-22 * fit_squared_norm + 1e-30), gain, 0)
        if not any_lane(gain > 0):
            return -1, 0.0, 0.0, 0.0
    anchor = int(reduce_min(where(gain == -reduce_min(-gain), lane, LANES)))
    for field, values in enumerate((sign, descent_rate, length)):
        store(state.scratch, field, values)
    return anchor, state.scratch[0, anchor], state.scratch[1, anchor], state.scratch[2, anchor]


@inlined
def _find_crossings(state: SimplexWorkspace, row_count: int, anchor: int, sign: float) -> float:
    """Fill `state.rates` and `state.crossings` for moving `anchor`; return the first crossing."""
    first_crossing = broadcast_scalar(np.inf)
    c0 = sign * state.cardinals[0, anchor]
    c1 = sign * state.cardinals[1, anchor]
    c2 = sign * state.cardinals[2, anchor]
    c3 = sign * state.cardinals[3, anchor]
    for row in range(0, row_count, LANES):
        # A cardinal spline's coefficients alternate in sign, so only the last sum can cancel.
        even_sum = c0 * load(state.hats, (0, row)) + c2 * load(state.hats, (2, row))
        odd_sum = c1 * load(state.hats, (1, row)) + c3 * load(state.hats, (3, row))
        rate = even_sum + odd_sum
        rate = where(abs(rate) > _CANCELLATION_TOLERANCE * abs(even_sum) + 1e-30, rate, 0)
        crossing = load(state.residuals, row) / rate
        crossing = where(crossing > 0, crossing, np.inf)
        store(state.rates, row, rate)
        store(state.crossings, row, crossing)
        first_crossing = minimum(crossing, first_crossing)
    return float(reduce_min(first_crossing))


@inlined
def _search_step_length(
    state: SimplexWorkspace, row_count: int, lower: float, descent_rate: float, guess: float
) -> float:
    """Find the crossing at which the loss stops decreasing, starting from the first, `lower`.

    Passing a crossing subtracts its |rate| from `descent_rate`. The bracket's ends are always
    crossings. Secant steps narrow it and, if they are slow, alternate with geometric bisection.
    """
    upper = 1e300
    # The secant's end points: step lengths, and the sums of |rate| over the crossings passed.
    short_length = short_weight = long_length = long_weight = 0.0
    # Each iteration excludes at least one of the `row_count` crossings from the bracket.
    for iteration in range(1, row_count + 3):
        if not lower < upper:
            break
        trial = max(lower, min(guess, upper * (1 - 2e-16)))
        weights = broadcast_scalar(0)
        last_passed = broadcast_scalar(0)
        next_crossing = broadcast_scalar(np.inf)
        for row in range(0, row_count, LANES):
            crossing = load(state.crossings, row)
            is_passed = crossing <= trial
            weights += where(is_passed, abs(load(state.rates, row)), 0)
            last_passed = maximum(where(is_passed, crossing, 0), last_passed)
            next_crossing = minimum(where(is_passed, np.inf, crossing), next_crossing)
        weight = reduce_sum(weights)
        if weight >= descent_rate:
            upper = -reduce_min(-last_passed)
            long_length = upper
            long_weight = weight
        else:
            lower = reduce_min(next_crossing)
            short_length = trial
            short_weight = weight
        if iteration > 4 and iteration % 2:
            guess = np.sqrt(lower) * np.sqrt(upper)
        elif long_weight:
            numerator = (long_length - short_length) * (descent_rate - short_weight)
            guess = short_length + numerator / (long_weight - short_weight)
        else:
            guess = lower * descent_rate / weight
    return lower


@inlined
def _apply_step(
    state: SimplexWorkspace, row_count: int, anchor: int, sign: float, length: float
) -> None:
    """Update the residuals. `anchor` moves to a row whose residual reaches zero, or is freed."""
    anchors = state.anchors
    entering_rows = broadcast_scalar(np.inf)
    for row in range(0, row_count, LANES):
        previous = load(state.residuals, row)
        residual = previous - length * load(state.rates, row)
        is_zero = abs(residual) < _CANCELLATION_TOLERANCE * abs(previous)
        store(state.residuals, row, where(is_zero, load(state.perturbations, row), residual))
        is_entering = load(state.crossings, row) == length
        entering_rows = where(is_entering, load(_LANE_INDICES, 0) + row, entering_rows)
    if any_lane(entering_rows < row_count):
        entering_row = int(reduce_min(entering_rows))
        for hat in range(HAT_COUNT):
            anchors[anchor, hat] = state.hats[hat, entering_row]
        anchors[anchor, ANCHOR_Y] = state.y[entering_row]
        anchors[anchor, ANCHOR_X] = state.x[entering_row]
        anchors[anchor, ANCHOR_ROW] = entering_row
        state.residuals[entering_row] = 0
    else:
        anchors[anchor, ANCHOR_Y] += sign * length
        anchors[anchor, ANCHOR_ROW] = -1
    # One pass of adjacent swaps in each direction restores the order after one anchor has moved.
    for index in (0, 1, 2, 1, 0):
        if anchors[index, ANCHOR_X] > anchors[index + 1, ANCHOR_X]:
            larger = load(anchors, index)
            store(anchors, index, load(anchors, index + 1))
            store(anchors, index + 1, larger)
