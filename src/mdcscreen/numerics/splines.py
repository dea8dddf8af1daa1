"""B-splines: knot placement, and evaluation by the Cox-de Boor recursion.

Compiled code runs these functions on lanes. `build_spline_basis` runs the same ones on arrays.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.jit import inlined
from mdcscreen.numerics.simd.lanes import Lanes

# A left knot, a right knot, and the reciprocal of their distance.
type KnotSpan = tuple[Lanes, Lanes, Lanes]


def build_spline_basis(
    x: Floats, piece_count: int, degree: int = 3, at: Floats | None = None
) -> Floats:
    """Build the matrix of `piece_count + degree` B-splines, whose rows sum to 1.

    Parameters
    ----------
    x
        A non-constant vector. The knots are equally spaced quantiles of its distinct values.
    piece_count
        The number of polynomial pieces.
    degree
        1, 2 or 3.
    at
        The points at which to evaluate the splines; `x` by default.
    """
    points = x if at is None else at
    distinct_values = np.unique(x)
    knots = np.empty(piece_count + 7)
    fill_knots(distinct_values, len(distinct_values), knots)
    # Values a few ulps apart can round to equal knots. The piece between those holds no point.
    nonempty_pieces = np.flatnonzero(np.diff(knots[3:-3]))
    breakpoints = knots[nonempty_pieces[1:] + 3]
    piece_indices = nonempty_pieces[np.searchsorted(breakpoints, points, "right")]
    spans = compute_knot_spans(*(knots[piece_indices + offset] for offset in range(1, 7)))
    basis = np.zeros((len(points), piece_count + degree))
    for offset, values in enumerate(evaluate_b_splines(spans, points)[degree - 1]):
        basis[np.arange(len(points)), piece_indices + offset] = values
    return basis


@inlined
def interpolate_sorted(sorted_values: Floats, position: float) -> float:
    """Interpolate `sorted_values` at a fractional `position`. Between equal values it is exact."""
    index = int(position)
    value: float = sorted_values[index]
    if position > index:
        value += (position - index) * (sorted_values[index + 1] - value)
    return value


@inlined
def fill_knots(sorted_values: Floats, value_count: float, knots: Floats) -> None:
    """Fill `knots` with equally spaced quantiles of `sorted_values[:value_count]`.

    Each boundary knot is repeated four times. As in R's `bs`, an interior knot that equals a
    boundary knot moves an eighth of the distance to the next distinct interior knot, if any.
    """
    piece_count = len(knots) - 7
    for index in range(len(knots)):
        position = (value_count - 1) * min(max(index - 3, 0), piece_count) / piece_count
        knots[index] = interpolate_sorted(sorted_values, position)
    for boundary, direction in (3, 1), (piece_count + 3, -1):
        tie_count = 1
        while (
            tie_count < piece_count and knots[boundary + direction * tie_count] == knots[boundary]
        ):
            tie_count += 1
        if tie_count < piece_count:
            shift = (knots[boundary + direction * tie_count] - knots[boundary]) / 8
            for offset in range(1, tie_count):
                knots[boundary + direction * offset] += shift
    # If four or more interior knots all equal the upper boundary, `bs` fits the maximum separately.
    if piece_count > 4 and knots[3] < knots[4] == knots[-1]:
        below_max = int(value_count) - 1
        while below_max > 0 and sorted_values[below_max] == knots[-1]:
            below_max -= 1
        for index in range(4, piece_count + 3):
            knots[index] = (sorted_values[below_max] + knots[-1]) / 2


@inlined
def compute_knot_spans(
    t1: Lanes, t2: Lanes, t3: Lanes, t4: Lanes, t5: Lanes, t6: Lanes
) -> tuple[KnotSpan, ...]:
    """Compute, from six consecutive knots, the spans of one to three pieces that cover [t3, t4]."""
    return (
        _make_span(t3, t4),
        _make_span(t2, t4),
        _make_span(t3, t5),
        _make_span(t1, t4),
        _make_span(t2, t5),
        _make_span(t3, t6),
    )


@inlined
def _make_span(left: Lanes, right: Lanes) -> KnotSpan:
    return left, right, 1 / (right - left)


@inlined
def evaluate_b_splines(spans: tuple[KnotSpan, ...], x: Lanes) -> tuple[tuple[Lanes, ...], ...]:
    """Evaluate at `x` the linear, quadratic and cubic B-splines that are nonzero on one piece.

    Every term of the recursion is non-negative, so there is no cancellation.
    """
    linear0, linear1 = _raise_degree(1.0, spans[0], x)
    quadratic0, quadratic1_left = _raise_degree(linear0, spans[1], x)
    quadratic1_right, quadratic2 = _raise_degree(linear1, spans[2], x)
    quadratic1 = quadratic1_left + quadratic1_right
    cubic0, cubic1_left = _raise_degree(quadratic0, spans[3], x)
    cubic1_right, cubic2_left = _raise_degree(quadratic1, spans[4], x)
    cubic2_right, cubic3 = _raise_degree(quadratic2, spans[5], x)
    return (
        (linear0, linear1),
        (quadratic0, quadratic1, quadratic2),
        (cubic0, cubic1_left + cubic1_right, cubic2_left + cubic2_right, cubic3),
    )


@inlined
def _raise_degree(value: Lanes, span: KnotSpan, x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the contributions of one B-spline's `value` to two B-splines of the next degree."""
    left, right, inverse_width = span
    return value * inverse_width * (right - x), value * inverse_width * (x - left)


def build_natural_spline_basis(x: Floats, term_count: int, at: Floats | None = None) -> Floats:
    """Build up to `term_count` natural cubic splines in the non-constant `x`, without a constant.

    The first is linear. The knots are equally spaced quantiles of `x`, including its extremes, and
    the splines are evaluated at `at`, or at `x`. See Hastie, Tibshirani and Friedman (2009), The
    Elements of Statistical Learning, equations 5.4 and 5.5.
    """
    knots = np.quantile(x, np.linspace(0, 1, term_count + 1))
    points = ((x if at is None else at) - knots[0]) / np.ptp(knots)
    knots = np.unique((knots - knots[0]) / np.ptp(knots))[:-1]
    # No point exceeds the last knot, which is 1, so its truncated power is zero.
    powers = np.maximum(points[:, None] - knots, 0) ** 3 / (1 - knots)
    return np.column_stack([points, powers[:, :-1] - powers[:, -1:]])
