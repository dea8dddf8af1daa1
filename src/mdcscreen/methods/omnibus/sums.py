"""The orthonormal polynomials F of a block's columns, and the statistics Q = ‖F'T‖².

The polynomials are evaluated once for each run of equal values, weighted by the run's size.
"""

import numpy as np

from mdcscreen.methods.polynomials import (
    MAX_DEGREE,
    NORMAL_SCORES,
    RANK_COSINES,
    advance_recurrence,
    compute_inner_products,
    initialize_recurrence,
    scatter_to_rows,
    write_rank_transforms,
)
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, any_lane, broadcast_scalar, sqrt, where
from mdcscreen.numerics.sorting import Int32Array

# The tiles of the workspace. Tiles 1 and 2 hold the transforms NORMAL_SCORES and RANK_COSINES.
_SQRT_SIZES = 0
_INVERSE_SQRT_SIZES = 3
_WEIGHTED_TARGET = 4
_UNSORTED_POLYNOMIAL = 5


@compiled
def write_polynomial_features(
    runs: Runs, rank_table: Floats, transform: int, features: Floats
) -> int:
    """Write F to `features` as [tile, run, degree, lane]. Return the highest nonzero degree."""
    tile_count, run_count, max_degree, _ = features.shape
    workspace = allocate_tiles(_INVERSE_SQRT_SIZES + 1, run_count)
    table_indices = np.empty((2, run_count, LANES), np.int32)
    polynomials = allocate_tiles(max_degree + 1, run_count)
    inverse_norms = np.zeros((max_degree + 1, LANES))
    block_degree = 1
    for tile_index in range(tile_count):
        _prepare_tile(runs, tile_index, rank_table, workspace, table_indices)
        tile_degree = _write_polynomials(
            workspace[transform], workspace[_SQRT_SIZES], polynomials, inverse_norms
        )
        block_degree = max(block_degree, tile_degree)
        for degree in range(1, max_degree + 1):
            scale = broadcast_scalar(0)
            if degree <= tile_degree:
                scale = sqrt(load(inverse_norms, degree))
            for run_index in range(run_count):
                inverse_sqrt_sizes = load(workspace, (_INVERSE_SQRT_SIZES, run_index))
                value = load(polynomials, (degree, run_index)) * inverse_sqrt_sizes * scale
                store(features, (tile_index, run_index, degree - 1), where(scale > 0, value, 0))
    return block_degree


@compiled
def compute_component_statistics(
    runs: Runs, rank_table: Floats, component_table: Indices, max_degrees: Indices
) -> tuple[Floats, Floats]:
    """Return Q as [component, column], and each column's number of distinct values.

    Parameters
    ----------
    runs
        The block, with the sums of all components' targets.
    rank_table
        The result of `build_rank_transform_table`.
    component_table
        One row for each component: transform, degree, and the start and stop of its targets.
    max_degrees
        As [target, transform], the highest degree in any component.
    """
    tile_count, run_count, _ = runs.values.shape
    row_count = rank_table.shape[1] // 2
    statistics = np.zeros((len(component_table), tile_count * LANES))
    distinct_counts = np.empty(tile_count * LANES)
    workspace = allocate_tiles(_UNSORTED_POLYNOMIAL + 1, run_count)
    table_indices = np.empty((2, run_count, LANES), np.int32)
    # The polynomials of a transform are at `offsets[transform] + degree`.
    score_terms = max_degrees[:, NORMAL_SCORES].max() + 1
    cosine_terms = max_degrees[:, RANK_COSINES].max() + 1
    offsets = np.array([0, 0, score_terms, score_terms + cosine_terms])
    polynomials = allocate_tiles(offsets[3], run_count)
    inverse_norms = np.zeros((offsets[3], LANES))
    tile_degrees = np.zeros(3, np.intp)
    # As [target, transform, degree], the sum of squares that the polynomials up to it explain.
    explained = np.zeros((len(max_degrees), 3, MAX_DEGREE + 1, LANES))
    was_untied = False
    for tile_index in range(tile_count):
        # All complete columns without ties have the same polynomials.
        is_untied = run_count == row_count and _is_untied(runs, tile_index, row_count)
        if not (is_untied and was_untied):
            tile_counts = _prepare_tile(runs, tile_index, rank_table, workspace, table_indices)
            for transform in range(NORMAL_SCORES, RANK_COSINES + 1):
                terms = slice(offsets[transform], offsets[transform + 1])
                tile_degrees[transform] = _write_polynomials(
                    workspace[transform],
                    workspace[_SQRT_SIZES],
                    polynomials[terms],
                    inverse_norms[terms],
                )
        was_untied = is_untied
        store(distinct_counts, tile_index * LANES, tile_counts)
        is_scattered = False
        for target_index in range(len(max_degrees)):
            target = runs.sums[target_index]
            is_linear_only = max_degrees[target_index, 1] + max_degrees[target_index, 2] == 1
            if is_linear_only and run_count == len(target) == row_count:
                # All harmonics use one polynomial. Scattering it once saves a gather for each.
                if not is_scattered:
                    row_indices = runs.sum_indices[tile_index]
                    scatter_to_rows(polynomials[1], row_indices, workspace[_UNSORTED_POLYNOMIAL])
                    is_scattered = True
                product = broadcast_scalar(0)
                for row in range(row_count):
                    product += load(workspace, (_UNSORTED_POLYNOMIAL, row)) * target[row]
                total = product * product * load(inverse_norms, 1)
                store(explained, (target_index, NORMAL_SCORES, 1), total)
                continue
            for run_index in range(run_count):
                run_sums = gather(target, runs.sum_indices, (tile_index, run_index))
                weighted = run_sums * load(workspace, (_INVERSE_SQRT_SIZES, run_index))
                store(workspace, (_WEIGHTED_TARGET, run_index), weighted)
            for transform in range(NORMAL_SCORES, RANK_COSINES + 1):
                total = broadcast_scalar(0)
                for degree in range(1, max_degrees[target_index, transform] + 1):
                    if degree <= tile_degrees[transform]:
                        term = offsets[transform] + degree
                        product = compute_inner_products(
                            polynomials[term], workspace[_WEIGHTED_TARGET]
                        )
                        inverse_norm = load(inverse_norms, term)
                        total += where(inverse_norm > 0, product * product * inverse_norm, 0)
                    store(explained, (target_index, transform, degree), total)
        for component in range(len(component_table)):
            transform = component_table[component, 0]
            degree = component_table[component, 1]
            total = broadcast_scalar(0)
            for target_index in range(component_table[component, 2], component_table[component, 3]):
                total += load(explained, (target_index, transform, degree))
            store(statistics, (component, tile_index * LANES), total)
    return statistics, distinct_counts


@inlined
def _prepare_tile(
    runs: Runs, tile_index: int, rank_table: Floats, workspace: Floats, table_indices: Int32Array
) -> Lanes:
    """Write the first four tiles of `workspace`, and return the numbers of distinct values."""
    for run_index in range(workspace.shape[1]):
        sqrt_sizes = sqrt(load_observed_run_sizes(runs, tile_index, run_index))
        store(workspace, (_SQRT_SIZES, run_index), sqrt_sizes)
        store(workspace, (_INVERSE_SQRT_SIZES, run_index), where(sqrt_sizes > 0, 1 / sqrt_sizes, 0))
    transforms = workspace[NORMAL_SCORES:]
    return write_rank_transforms(runs, tile_index, rank_table, transforms, table_indices)


@inlined
def _write_polynomials(
    x: Floats, sqrt_weights: Floats, polynomials: Floats, inverse_norms: Floats
) -> int:
    """Write pₖ and 1 / ‖pₖ‖² at index k, from k = 1. Return the highest nonzero degree."""
    state = initialize_recurrence(x, sqrt_weights)
    unused_target = sqrt_weights.reshape(-1)
    for degree in range(1, len(polynomials)):
        previous = polynomials[degree - 2] if degree > 2 else sqrt_weights
        current = polynomials[degree - 1] if degree > 1 else sqrt_weights
        state, _ = advance_recurrence(
            x, previous, current, polynomials[degree], state, unused_target
        )
        squared_norm = state[0]
        store(inverse_norms, degree, where(squared_norm > 0, 1 / squared_norm, 0))
        if not any_lane(squared_norm > 0):
            return degree - 1
    return len(polynomials) - 1


@inlined
def _is_untied(runs: Runs, tile_index: int, row_count: int) -> bool:
    """Return whether every column of the tile has `row_count` distinct values."""
    is_tied = load(runs.observed_counts, tile_index) < row_count
    for position in range(1, row_count):
        previous_value = load(runs.values, (tile_index, position - 1))
        is_tied |= load(runs.values, (tile_index, position)) <= previous_value
    return not any_lane(is_tied)
