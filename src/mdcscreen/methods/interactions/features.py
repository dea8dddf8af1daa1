"""The features of a variable whose products with another's are tested.

A numeric variable has two: its clipped normal scores, which are the line, and a parabola in the
ranks of its distinct values. For a genotype they span the additive and the dominance effect. A
categorical variable has contrasts of its levels, and no line. Features are centered, orthogonal, 0
in missing rows, and have the sum of squares n. One that the earlier ones span is 0.
"""

from functools import lru_cache

import numpy as np

from mdcscreen.methods.polynomials import build_rank_transform_table, write_rank_transforms
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes
from mdcscreen.numerics.scaling import orthonormalize_rows
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, sqrt, where

# The line and the parabola span every contrast of a column with at most this many labels.
MAX_SPANNED_LEVELS = 3
# The share of the significance level that the lines' product gets. A heuristic: at p = 1e-7, it
# costs a straight product 2% of its χ², and a curved one 10%.
LINE_WEIGHT = 0.8
# A product of clipped scores is less efficient, but its variance is estimated more precisely.
# Chosen for the power of straight products of normal columns, which varies little from 1.3 to 2.
_MAX_SCORE = 1.6
# Rarer levels are pooled, since each contrast costs the joint test power and time. A heuristic.
_MAX_CONTRAST_COUNT = 16
# A feature with a smaller mean square than this is rounding error.
_MIN_MEAN_SQUARE = 1e-12


def compute_numeric_features(block: Block, features: Array) -> None:
    """Write the line and the parabola of each column of `block` to [column, 2, row] `features`.

    Any rows of `features` beyond the block's are set to 0.
    """
    runs = block.get_runs(np.empty((0, block.row_count)))
    run_features = _compute_run_features(runs, _build_feature_table(block.row_count))
    run_indices = block.compute_run_indices(runs, np.arange(block.column_count))
    _expand_to_rows(run_features, run_indices, features)


def encode_levels(codes: Floats) -> Floats:
    """Convert [column, row] `codes` to indicators as [column, level, row], commonest level first.

    Equally common levels are ordered by their first row, so the labels do not matter.
    """
    indicators = codes[:, None] == np.arange(np.nanmax(codes) + 1)[:, None]
    order = np.lexsort((indicators.argmax(axis=2), -indicators.sum(axis=2)))
    return np.take_along_axis(indicators, order[:, :, None], axis=1).astype(np.float64)


def compute_contrasts(indicators: Floats) -> Floats:
    """Compute the features of categorical columns from the result of `encode_levels`."""
    is_observed = indicators.sum(axis=1, keepdims=True)
    leading = indicators[:, : min(indicators.shape[1] - 1, _MAX_CONTRAST_COUNT)]
    fractions = leading.sum(axis=2, keepdims=True) / is_observed.sum(axis=2, keepdims=True)
    contrasts = orthonormalize_rows(leading - fractions * is_observed, leading)
    return np.asarray(contrasts * indicators.shape[2] ** 0.5)


@lru_cache(1)
def _build_feature_table(row_count: int) -> Floats:
    """Tabulate the normal score and the parabola, as `build_rank_transform_table` does."""
    normal_scores, _ = build_rank_transform_table(row_count)
    return np.array(
        [normal_scores.clip(-_MAX_SCORE, _MAX_SCORE), np.linspace(-1, 1, len(normal_scores)) ** 2]
    )


@compiled
def _compute_run_features(runs: Runs, table: Floats) -> Floats:
    """Return the features as [tile and feature, run, lane]. The last run is for missing rows."""
    tile_count, run_count, _ = runs.values.shape
    row_count = table.shape[1] // 2
    features = allocate_tiles(2 * tile_count, run_count + 1)
    constant = allocate_tiles(1, run_count)[0]
    workspace = np.empty((2, run_count, LANES), np.int32)
    for tile_index in range(tile_count):
        pair = features[2 * tile_index : 2 * tile_index + 2]
        write_rank_transforms(runs, tile_index, table, pair, workspace)
        for run_index in range(run_count):
            store(constant, run_index, sqrt(row_count / load(runs.observed_counts, tile_index)))
        for feature_index in range(2):
            feature = pair[feature_index]
            _subtract_projection(runs, tile_index, row_count, feature, constant)
            if feature_index:
                _subtract_projection(runs, tile_index, row_count, feature, pair[0])
            mean_square = _sum_products(runs, tile_index, feature, feature) / row_count
            scale = where(mean_square > _MIN_MEAN_SQUARE, 1 / sqrt(mean_square), 0)
            for run_index in range(run_count):
                store(feature, run_index, where(scale > 0, load(feature, run_index) * scale, 0))
            store(feature, run_count, broadcast_scalar(0))
    return features


@inlined
def _sum_products(runs: Runs, tile_index: int, left: Floats, right: Floats) -> Lanes:
    """Sum the product of two [run, lane] functions over the non-missing rows."""
    total = broadcast_scalar(0)
    for run_index in range(runs.values.shape[1]):
        sizes = load_observed_run_sizes(runs, tile_index, run_index)
        total += sizes * load(left, run_index) * load(right, run_index)
    return total


@inlined
def _subtract_projection(
    runs: Runs, tile_index: int, row_count: int, feature: Floats, axis: Floats
) -> None:
    """Make `feature` orthogonal to `axis`, whose sum of squares is `row_count` or 0."""
    coefficient = _sum_products(runs, tile_index, feature, axis) / row_count
    for run_index in range(runs.values.shape[1]):
        store(feature, run_index, load(feature, run_index) - coefficient * load(axis, run_index))


@compiled
def _expand_to_rows(run_features: Floats, run_indices: Array, features: Array) -> None:
    last_run = np.uint32(run_features.shape[1] - 1)
    for column_index in range(len(run_indices)):
        tile_index, lane = divmod(column_index, LANES)
        row_runs = run_indices[column_index]
        for feature_index in range(2):
            table = run_features[2 * tile_index + feature_index]
            feature = features[column_index, feature_index]
            for row in range(len(row_runs)):
                feature[row] = table[min(np.uint32(row_runs[row]), last_run), lane]
            feature[len(row_runs) :] = 0
