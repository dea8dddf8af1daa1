"""The direction in which a candidate column stands out.

In the notation of `forms` and `projection`, the statistic of the sketch is Q = ‖S‖², for the
feature-by-target matrix of scores S = F'r. Its leading singular vectors u and v give one function
of the column, a = Fu, and one combination of the targets, rv. With one target, (a'r)² = Q. If the
targets have separate residual models, the direction lies in the target with the largest scores.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.score_tests.forms import QuadraticForm


class LeadingDirections(NamedTuple):
    """The directions of some columns. Arrays by row are [column, row], with 0 where missing."""

    direction: Floats  # a, centered
    values: Floats  # the centered column, or a if it is categorical or a group
    is_observed: Array
    target_weights: Floats  # v, as [column, target]
    model_indices: Indices  # the residual model of rv
    squared_scores: Floats  # (a'rv)²
    fractions: Floats  # the same over ‖S‖²
    variances: Floats  # a'Pa


def find_leading_directions(
    form: QuadraticForm, column_indices: Indices, targets: Floats
) -> LeadingDirections:
    """Find the directions of the columns `column_indices`, given the [target, row] `targets`."""
    runs = form.kernel.runs
    tile_indices, lanes = np.divmod(column_indices, LANES)
    run_indices = form.block.compute_run_indices(runs, column_indices)
    features = form.kernel.compute_features(column_indices)
    projected = form.projected
    summands = np.vstack([np.ones((1, targets.shape[1])), targets[: 0 if projected else None]])
    run_sums = _sum_by_run(run_indices, summands, features.shape[1])
    run_sizes = run_sums[:, 0]
    _center_runs(features, run_sizes)
    scores = (
        projected.scores[tile_indices, :, :, lanes] if projected else run_sums[:, 1:] @ features
    )

    has_separate_models = projected is not None and len(projected.grams) > 1
    target_weights, model_indices = _find_target_weights(scores, has_separate_models)
    feature_weights = target_weights[:, None] @ scores
    squared_scores = np.square(feature_weights).sum(axis=(1, 2))
    feature_weights /= np.sqrt(squared_scores)[:, None, None]
    run_direction = (features @ feature_weights.mT)[:, :, 0]
    variances = np.vecdot(run_sizes * run_direction, run_direction)
    for model_index in set(model_indices.tolist()) if projected else ():
        assert projected
        has_model = model_indices == model_index
        grams = projected.grams[model_index][tile_indices[has_model], :, :, lanes[has_model]]
        u = feature_weights[has_model]
        variances[has_model] = (u @ grams @ u.mT).ravel()

    direction = values = _expand_runs(run_direction, run_indices)
    if projected and form.kernel.has_numeric_values:
        run_values = np.ascontiguousarray(runs.values[tile_indices, :, lanes])
        _center_runs(run_values[:, :, None], run_sizes)
        values = _expand_runs(run_values, run_indices)
    return LeadingDirections(
        direction=direction,
        values=values,
        is_observed=run_indices >= 0,
        target_weights=target_weights,
        model_indices=model_indices,
        squared_scores=squared_scores,
        fractions=squared_scores / np.square(scores).sum(axis=(1, 2)),
        variances=variances,
    )


def _find_target_weights(scores: Floats, has_separate_models: bool) -> tuple[Floats, Indices]:
    """Return v and the index of its model, given S' as [column, target, feature]."""
    column_count, target_count, _ = scores.shape
    if has_separate_models or target_count == 1:
        target_indices = np.square(scores).sum(axis=2).argmax(axis=1)
        return np.eye(target_count)[target_indices], target_indices
    singular_vectors = np.linalg.svd(np.nan_to_num(scores), full_matrices=False).U
    return singular_vectors[:, :, 0], np.zeros(column_count, np.intp)


@compiled
def _sum_by_run(run_indices: Array, summands: Floats, run_count: int) -> Floats:
    """Sum [vector, row] `summands` over each run, as [column, vector, run]."""
    sums = np.zeros((len(run_indices), len(summands), run_count))
    for column in range(len(sums)):
        for vector in range(len(summands)):
            for row, run in enumerate(run_indices[column]):
                if run >= 0:
                    sums[column, vector, np.uintp(run)] += summands[vector, row]
    return sums


@compiled
def _center_runs(features: Floats, run_sizes: Floats) -> None:
    """Center [column, run, feature] `features` in place, and set those of empty runs to 0."""
    for column in range(len(features)):
        sizes = run_sizes[column]
        for feature in range(features.shape[2]):
            values = features[column, :, feature]
            origin = values[0]  # subtracted first, to avoid cancellation
            total = 0.0
            for run in range(len(sizes)):
                values[run] = values[run] - origin if sizes[run] else 0
                total += sizes[run] * values[run]
            mean = total / sizes.sum()
            for run in range(len(sizes)):
                values[run] = values[run] - mean if sizes[run] else 0


@compiled
def _expand_runs(run_values: Floats, run_indices: Array) -> Floats:
    values = np.empty(run_indices.shape)
    for column in range(len(values)):
        for row, run in enumerate(run_indices[column]):
            values[column, row] = run_values[column, np.uintp(run)] if run >= 0 else 0
    return values
