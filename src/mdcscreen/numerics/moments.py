"""Moments of the targets over the non-missing rows of each column.

The targets are k centered vectors of length n, stored as rows. Their "variance" is the Frobenius
norm of their k-by-k covariance matrix, which is the ordinary variance for k = 1.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, any_lane, broadcast_scalar, sqrt, where

# Heuristics for speed. With more targets than this, BLAS is faster than loops over target pairs.
_MAX_LOOP_TARGETS = 100
# The n-by-n Gram matrix is only used if there are fewer rows per target than this.
_MAX_GRAM_ROWS_PER_TARGET = 48
_GRAM_BATCH_ROWS = 256


class TargetMoments(NamedTuple):
    """The moments that center and scale the targets on each column's non-missing rows."""

    observed_counts: Floats  # [tile, lane]
    means: Floats  # [tile, target, lane]
    variance: Floats  # [tile, lane]; infinite where the targets are constant


def compute_covariance_norm(targets: Floats) -> float:
    """Compute the Frobenius norm of the covariance matrix of the centered rows of `targets`."""
    target_count, row_count = targets.shape
    if target_count <= _MAX_LOOP_TARGETS:
        gram = np.einsum("ai,bi->ab", targets, targets)
    else:
        gram = targets @ targets.T if target_count < row_count else targets.T @ targets
    return float(np.linalg.norm(gram) / row_count)


def compute_target_moments(
    values: Floats, observed_counts: Floats, targets: Floats, complete_variance: float
) -> TargetMoments:
    """Compute the moments of `targets` for each column of the tiles `values`.

    A column whose entry in `observed_counts` is the row count gets mean 0 and `complete_variance`.
    """
    target_count, row_count = targets.shape
    means = np.zeros((len(observed_counts), target_count, LANES))
    variances = np.full(observed_counts.shape, complete_variance)
    if observed_counts.min() < values.shape[1]:
        if target_count > max(_MAX_LOOP_TARGETS, row_count / _MAX_GRAM_ROWS_PER_TARGET):
            _fill_moments_by_row_pairs(values, observed_counts, targets, means, variances)
        else:
            _fill_moments_by_target_pairs(values, observed_counts, targets, means, variances)
    return TargetMoments(observed_counts, means, variances)


@np.errstate(all="ignore")
def _fill_moments_by_row_pairs(
    values: Floats, observed_counts: Floats, targets: Floats, means: Floats, variances: Floats
) -> None:
    """Use ‖covariance‖ = ‖HGH‖ / m, for the m observed rows' Gram matrix G and centering H."""
    row_count = targets.shape[1]
    tile_indices, lanes = np.nonzero(observed_counts < row_count)
    is_observed = 1.0 * ~np.isnan(values[tile_indices, :, lanes])
    counts = observed_counts[tile_indices, lanes]
    means[tile_indices, :, lanes] = is_observed @ targets.T / counts[:, None]
    sum_of_squares, row_sum_squares, total = np.zeros((3, len(counts)))
    for start in range(0, row_count, _GRAM_BATCH_ROWS):
        batch = slice(start, start + _GRAM_BATCH_ROWS)
        gram = targets.T @ targets[:, batch]
        row_sums = is_observed @ gram
        sum_of_squares += (is_observed @ gram**2 * is_observed[:, batch]).sum(axis=1)
        row_sum_squares += (row_sums**2 * is_observed[:, batch]).sum(axis=1)
        total += (row_sums * is_observed[:, batch]).sum(axis=1)
    squared_norms = sum_of_squares - 2 * row_sum_squares / counts + (total / counts) ** 2
    exceeds_rounding = squared_norms > 1e-13 * sum_of_squares
    norms = np.sqrt(squared_norms) / counts
    variances[tile_indices, lanes] = np.where(exceeds_rounding, norms, np.inf)


@compiled
def _fill_moments_by_target_pairs(
    values: Floats, observed_counts: Floats, targets: Floats, means: Floats, variances: Floats
) -> None:
    target_count, row_count = targets.shape
    for tile_index in range(len(observed_counts)):
        count = load(observed_counts, tile_index)
        has_missing = count < row_count
        if not any_lane(has_missing):
            continue
        squared_norm = broadcast_scalar(0)
        squared_means = broadcast_scalar(0)
        for first in range(target_count):
            total = broadcast_scalar(0)
            for row in range(row_count):
                x = load(values, (tile_index, row))
                total = where(x == x, total + targets[first, row], total)
            first_mean = where(has_missing, total / count, 0)
            store(means, (tile_index, first), first_mean)
            squared_means += first_mean * first_mean
            for second in range(first + 1):
                second_mean = load(means, (tile_index, second))
                product = broadcast_scalar(0)
                for row in range(row_count):
                    x = load(values, (tile_index, row))
                    deviation = where(x == x, targets[first, row] - first_mean, 0)
                    product += deviation * (targets[second, row] - second_mean)
                squared_norm += product * product * (1 if first == second else 2)
        variance = sqrt(squared_norm) / count
        # Targets that are constant on the observed rows leave only their means' rounding error.
        variance = where(variance > 1e-22 * squared_means, variance, np.inf)
        store(variances, tile_index, where(has_missing, variance, load(variances, tile_index)))
