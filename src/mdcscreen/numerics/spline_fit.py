"""Least squares on a cubic spline of each column: the fit, and an orthonormal basis of its span.

The QR factorization is updated by square-root-free Givens rotations (Gentleman 1973), one distinct
value at a time. The normal equations would square the condition number, which is large for a skewed
column. No rank tolerance is needed: B-splines at distinct points lose rank only through their
pattern of zeros (Schoenberg and Whitney), and rotations keep those zeros exact.

The work arrays hold one column per lane:

- `points[field, rank]`: the sorted values, with the weight and mean response of each distinct one.
- `triangle[j]`: row j of the banded factor R. Entry 0 is the squared pivot; entries 1 to 3, the
  off-diagonals, and entry 4, the right-hand side, are divided by the pivot.
- `rotations[rank]`: three numbers for each of the point's four rotations, then its piece index.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import (
    LANES,
    Lanes,
    any_lane,
    broadcast_scalar,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    where,
)
from mdcscreen.numerics.sorting import Int32Array
from mdcscreen.numerics.splines import compute_knot_spans, evaluate_b_splines, fill_knots

# One row of the regression: four consecutive B-splines, then the response.
type _Equation = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]

# The fit has converged to its limit once an outlier is this many times the inner range away.
_MAX_OUTLIER_RATIO = 1e10
# With an outlier on each side, rounding error grows as the square of the ratio.
_MAX_TWO_SIDED_OUTLIER_RATIO = 1e6
_MIN_PIVOT_INCREMENT = 1e-280  # smaller ones are treated as zero, to avoid underflow

_X, _WEIGHT, _Y = range(3)  # the fields of `points`
_PIVOT = 0  # the first field of `triangle`
_RHS = 4  # and its last
_PIECE = 12  # the last field of `rotations`


@compiled
def compute_explained_sum_of_squares(runs: Runs, means: Floats, piece_count: int) -> Floats:
    """Compute the sum of squares of the spline fit to the first target minus `means`."""
    explained = np.empty_like(runs.observed_counts)
    points = allocate_tiles(3, runs.values.shape[1])
    triangle = allocate_tiles(piece_count + 3, _RHS + 1)
    knots = allocate_tiles(1, piece_count + 7)[0]
    for tile_index in range(len(explained)):
        _factorize_tile(runs, tile_index, load(means, tile_index), points, knots, triangle, None)
        total = broadcast_scalar(0)
        for row in range(len(triangle)):
            coordinate = load(triangle, (row, _RHS))
            total += load(triangle, (row, _PIVOT)) * coordinate * coordinate
        store(explained, tile_index, total)
    return explained


def compute_orthonormal_spline_basis(runs: Runs, piece_count: int) -> Floats:
    """Compute the basis as [tile, run, feature, lane]. Features made redundant by ties are zero."""
    tile_count, run_count, _ = runs.values.shape
    feature_count = piece_count + 3
    features = allocate_tiles(tile_count, run_count * feature_count)
    features = features.reshape(tile_count, run_count, feature_count, LANES)
    points = allocate_tiles(3, run_count)
    rotations = allocate_tiles(run_count, _PIECE + 1)
    _fill_orthonormal_basis(runs, points, rotations, features)
    return features


@compiled
def _fill_orthonormal_basis(
    runs: Runs, points: Floats, rotations: Floats, features: Floats
) -> None:
    """Form Q by applying the factorization's rotations in reverse, so it spans exactly the fit."""
    tile_count, run_count, feature_count, _ = features.shape
    triangle = allocate_tiles(feature_count, _RHS + 1)
    directions = allocate_tiles(feature_count, feature_count)
    knots = allocate_tiles(1, feature_count + 4)[0]
    zero = broadcast_scalar(0)
    for tile_index in range(tile_count):
        for rank in range(run_count):
            store(rotations, (rank, _PIECE), broadcast_scalar(-1))
        _factorize_tile(runs, tile_index, zero, points, knots, triangle, rotations)
        for row in range(feature_count):
            pivot = sqrt(load(triangle, (row, _PIVOT)))
            for feature in range(feature_count):
                store(directions, (row, feature), pivot if row == feature else zero)
        for piece in range(feature_count - 4, -1, -1):
            for rank in range(run_count - 1, -1, -1):
                if any_lane(load(rotations, (rank, _PIECE)) == piece):
                    _reverse_rotations(directions, piece, rotations, rank, features[tile_index])
        for feature in range(feature_count):
            value = zero
            for rank in range(run_count - 1, -1, -1):
                index = (tile_index, rank, feature)
                per_row = load(features, index) / load(points, (_WEIGHT, rank))
                # Tied values copy from the last of their group, the only one that was rotated.
                value = where(load(rotations, (rank, _PIECE)) >= 0, per_row, value)
                store(features, index, value)


@inlined
def _factorize_tile(
    runs: Runs,
    tile_index: int,
    mean: Lanes,
    points: Floats,
    knots: Floats,
    triangle: Floats,
    rotations: Floats | None,
) -> None:
    """Fill `points`, `knots`, `triangle` and, if given, `rotations` for one tile."""
    observed_counts = runs.observed_counts
    _clip_outliers(runs.values[tile_index], points[_X])
    row_indices = runs.sum_indices[tile_index]
    _merge_ties(points, runs.sums[0], row_indices, mean, load(observed_counts, tile_index))
    for lane in range(LANES):
        fill_knots(points[_X, :, lane], max(observed_counts[tile_index, lane], 1), knots[:, lane])
    for row in range(len(triangle)):
        for field in range(_RHS + 1):
            store(triangle, (row, field), broadcast_scalar(0))
    first_rank = 0
    for piece in range(len(triangle) - 3):
        first_rank = _add_piece(triangle, points, knots, piece, first_rank, rotations)


@inlined
def _clip_outliers(sorted_values: Floats, clipped: Floats) -> None:
    """Remove any offset, which would round the knots, and clip outliers, which would underflow."""
    min_value = load(sorted_values, 0)
    max_value = load(sorted_values, len(sorted_values) - 1)
    inner_min = max_value  # the second smallest distinct value
    inner_max = min_value  # the second largest
    for rank in range(len(sorted_values)):
        value = load(sorted_values, rank)
        inner_min = minimum(where(value > min_value, value, max_value), inner_min)
        inner_max = maximum(where(value < max_value, value, min_value), inner_max)
    width = inner_max - inner_min
    width = where(width > 0, width, minimum(inner_min - min_value, max_value - inner_min))
    smaller_gap = minimum(inner_min - min_value, max_value - inner_max)
    is_two_sided = smaller_gap > _MAX_TWO_SIDED_OUTLIER_RATIO * width
    max_ratio = where(is_two_sided, _MAX_TWO_SIDED_OUTLIER_RATIO, _MAX_OUTLIER_RATIO)
    max_gap = where(width > 0, max_ratio * width, np.inf)
    origin = minimum(maximum(0, inner_min), inner_max)
    lower_limit = inner_min - origin - max_gap
    upper_limit = inner_max - origin + max_gap
    for rank in range(len(sorted_values)):
        value = load(sorted_values, rank) - origin
        store(clipped, rank, minimum(maximum(value, lower_limit), upper_limit))


@inlined
def _merge_ties(
    points: Floats, y: Floats, row_indices: Int32Array, mean: Lanes, observed_count: Lanes
) -> None:
    """Give the last point of each tied group the group's size and mean `y`, and others weight 0."""
    size = broadcast_scalar(0)
    total = broadcast_scalar(0)
    last_rank = len(y) - 1
    for rank in range(len(y)):
        size += where(rank < observed_count, 1, 0)
        total += where(rank < observed_count, gather(y, row_indices, rank) - mean, 0)
        next_x = load(points, (_X, rank + 1)) if rank < last_rank else broadcast_scalar(np.inf)
        is_group_end = load(points, (_X, rank)) < next_x
        store(points, (_WEIGHT, rank), where(is_group_end, size, 0))
        store(points, (_Y, rank), total / maximum(size, 1))
        size = where(is_group_end, 0, size)
        total = where(is_group_end, 0, total)


@inlined
def _add_piece(
    triangle: Floats,
    points: Floats,
    knots: Floats,
    piece: int,
    first_rank: int,
    rotations: Floats | None,
) -> int:
    """Rotate one piece's points into `triangle`; return the first rank that a later piece needs.

    With ties or missing values the knots fall at different ranks in each lane, so the rank ranges
    of consecutive pieces can overlap.
    """
    left = load(knots, piece + 3)
    right = load(knots, piece + 4)
    spans = compute_knot_spans(
        load(knots, piece + 1),
        load(knots, piece + 2),
        left,
        right,
        load(knots, piece + 5),
        load(knots, piece + 6),
    )
    # The maximum belongs to the last piece of nonzero width.
    stop = where((left < right) & (right == load(knots, len(knots) - 1)), np.inf, right)
    next_rank = first_rank
    for rank in range(first_rank, points.shape[1]):
        x = load(points, (_X, rank))
        if not any_lane(x < stop):
            break
        if not any_lane(x >= stop):
            next_rank = rank + 1
        weight = where((x >= left) & (x < stop), load(points, (_WEIGHT, rank)), 0)
        is_in_piece = weight > 0
        if any_lane(is_in_piece):
            b0, b1, b2, b3 = evaluate_b_splines(spans, x)[2]
            equation = b0, b1, b2, b3, load(points, (_Y, rank))
            for offset in range(4):
                weight, equation, rotation = _rotate(triangle, piece + offset, weight, equation)
                if rotations is not None:
                    for field in range(3):
                        index = rank, 3 * offset + field
                        recorded = where(is_in_piece, rotation[field], load(rotations, index))
                        store(rotations, index, recorded)
            if rotations is not None:
                index = rank, _PIECE
                store(rotations, index, where(is_in_piece, piece, load(rotations, index)))
    return next_rank


@inlined
def _rotate(
    triangle: Floats, row: int, weight: Lanes, equation: _Equation
) -> tuple[Lanes, _Equation, tuple[Lanes, Lanes, Lanes]]:
    """Eliminate the leading entry of a weighted `equation` with `triangle[row]`, updating both.

    Returns the remaining weight and equation, and the rotation: the leading entry and Gentleman's
    generalized cosine and sine.
    """
    leading = equation[0]
    pivot = load(triangle, (row, _PIVOT))
    increment = weight * leading * leading
    is_active = increment > _MIN_PIVOT_INCREMENT
    inverse_pivot = 1 / (pivot + increment)
    cosine = pivot * inverse_pivot
    sine = weight * leading * inverse_pivot
    remainder = (
        equation[1] - leading * load(triangle, (row, 1)),
        equation[2] - leading * load(triangle, (row, 2)),
        equation[3] - leading * load(triangle, (row, 3)),
        broadcast_scalar(0),
        equation[_RHS] - leading * load(triangle, (row, _RHS)),
    )
    store(triangle, (row, _PIVOT), where(is_active, pivot + increment, pivot))
    for field in range(1, _RHS + 1):
        entry = load(triangle, (row, field))
        updated = multiply_add(cosine, entry, sine * equation[field])
        store(triangle, (row, field), where(is_active, updated, entry))
    rotation = leading, where(is_active, cosine, 1), where(is_active, sine, 0)
    return where(is_active, cosine * weight, weight), remainder, rotation


@inlined
def _reverse_rotations(
    directions: Floats, piece: int, rotations: Floats, rank: int, features: Floats
) -> None:
    """Apply the transposed rotations of point `rank`, in the lanes where it lies in `piece`."""
    is_in_piece = load(rotations, (rank, _PIECE)) == piece
    for feature in range(len(directions)):
        value = broadcast_scalar(0)
        for offset in range(3, -1, -1):
            leading = load(rotations, (rank, 3 * offset))
            cosine = load(rotations, (rank, 3 * offset + 1))
            sine = load(rotations, (rank, 3 * offset + 2))
            index = piece + offset, feature
            entry = load(directions, index)
            store(directions, index, where(is_in_piece, cosine * entry - leading * value, entry))
            value += sine * entry
        store(features, (rank, feature), where(is_in_piece, value, load(features, (rank, feature))))
