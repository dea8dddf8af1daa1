"""The first stage of the interaction test: approximate score tests of all pairs.

For features u and v of two variables and the null model's residuals r with the variances D, the
scores Σ rᵢuᵢvᵢ of all pairs are one matrix product. If u, v and D are unrelated, a score's variance
is ΣD. For a pair that then stands out, it is replaced by the variance of Σ Dᵢ (uᵢvᵢ - mean)², which
is far larger if two rare values meet in one row.

Each z² is also multiplied by a gain for each of its features: 1 / (1 - R²) for the R² of the
variable's own main effect, which the second stage removes from the errors. If the null model holds
v times each of its terms, the part of u that those explain adds no variance either.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mdcscreen.methods.interactions.features import (
    LINE_WEIGHT,
    compute_contrasts,
    compute_numeric_features,
    encode_levels,
)
from mdcscreen.methods.scorers.column_scores import CONSTANT, INFINITE, compute_column_states
from mdcscreen.numerics.arrays import Array, Floats, Indices, compute_block_width
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.simd.access import load
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, reduce_sum
from mdcscreen.numerics.special import compute_chi_square_quantiles
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.response_models import fit_least_squares
from mdcscreen.stats.regression.design_matrix import pad_rows

# A pair stands out from this statistic on, as about 1.5% of null pairs do. A heuristic.
_MIN_REFINED_CHI_SQUARE = 6.0
# Beyond that, the statistic grows faster by this fraction, so that the second stage's p-value is
# nearly always the larger. A heuristic: more would leave more candidates to test.
_MARGIN = 0.25
# The joint test's equivalent chi-square is interpolated in a table of this step and length.
_TABLE_STEP = 0.5
_TABLE_LENGTH = 400
# Bounds a gain where the null model's terms or a main effect leave almost nothing.
_MIN_UNEXPLAINED_FRACTION = 1e-3
# These sizes keep a product within the processor's cache. They do not affect the result.
_MAX_FEATURE_VALUES = 2**20
_MAX_CHUNK_PAIRS = 2**16


class FeatureSet(NamedTuple):
    """The features of some variables."""

    values: Array  # float32 [variable, feature, row], with the rows padded to whole lanes
    gains: Floats  # [variable, feature]; 0 for a feature that is 0 or is not to be tested
    has_line: Array  # by variable

    def take(self, indices: slice | Indices) -> FeatureSet:
        """Return the variables at `indices`."""
        return FeatureSet(*(field[indices] for field in self))


class FirstStage:
    """Computes features and ranking statistics under `null_model`. Instances are picklable.

    Parameters
    ----------
    is_straight
        Whether only the line of a numeric variable is tested.
    has_products
        Whether `null_model` holds the products of its covariates with the one partner variable.
    """

    def __init__(self, null_model: FittedNullModel, is_straight: bool, has_products: bool) -> None:
        row_count = len(null_model.targets)
        basis = null_model.basis or Basis.create_constant(row_count)
        model = null_model.residual_models[0]
        if model.fitted_means is None:  # The second stage does not weight the rows either.
            model = fit_least_squares(standardize(null_model.response.observed), basis)
        weights = model.sqrt_weights**2
        residuals = model.residuals[:, 0] / np.linalg.norm(model.residuals)
        self.row_count = row_count
        self.is_straight = is_straight
        # r and D are scaled so that a score's variance is ΣD = 1, less the df of both main effects.
        self.df_resid = max(model.df_resid - 4, 1)
        self.residuals = pad_rows(residuals * (self.df_resid / row_count) ** 0.5).astype(np.float32)
        self.variances = pad_rows(weights / weights.sum())
        terms = basis.toarray().T[: None if has_products else 0]
        # The unit vectors that explain part of a feature: r, and then any terms.
        self._unit_vectors = pad_rows(np.vstack([residuals, terms])).astype(np.float32)

    def compute_features(self, block: Block, is_categorical: bool = False) -> FeatureSet:
        """Compute the features of columns that are numeric or have at most three labels."""
        shape = (block.column_count, 2, len(self.residuals))
        values = allocate_pooled_array(shape, np.float32)
        states = compute_column_states(block)
        if states.max() < INFINITE:
            compute_numeric_features(block, values)
        values[(states == CONSTANT) | (states.max() == INFINITE)] = 0
        if self.is_straight and not is_categorical:
            values[:, 1] = 0
        has_line = np.full(block.column_count, not is_categorical)
        return FeatureSet(values, self._compute_gains(values), has_line)

    def compute_partner_features(self, values: Floats, is_categorical: bool) -> FeatureSet:
        """Compute the features of the one variable that all columns are paired with.

        They are standardized with the weights D. Otherwise a column's main effect, which adds Du
        to the residuals, would give its products a mean.
        """
        if is_categorical:
            (features,) = pad_rows(compute_contrasts(encode_levels(values[None])))
        else:
            (features,) = self.compute_features(Block.from_array(values[:, None])).values
        features = features[features.any(axis=1)]
        centered = features - (features @ self.variances)[:, None]
        standardized = centered / np.sqrt(np.square(centered) @ self.variances)[:, None]
        gains = np.ones((1, len(features)))
        return FeatureSet(
            standardized[None].astype(np.float32), gains, np.array([not is_categorical])
        )

    def _compute_gains(self, values: Array) -> Floats:
        products = values.reshape(-1, values.shape[2]) @ self._unit_vectors.T
        fractions = (
            np.square(products, dtype=np.float64).reshape(*values.shape[:2], -1) / self.row_count
        )
        retained = np.maximum(1 - fractions[..., 1:].sum(axis=2), _MIN_UNEXPLAINED_FRACTION)
        main_r_squared = (fractions[..., 0] / retained).sum(axis=1, keepdims=True)
        unexplained = np.maximum(1 - main_r_squared, _MIN_UNEXPLAINED_FRACTION)
        is_nonzero = np.vecdot(values, values) > 0
        return np.asarray(is_nonzero / (retained * unexplained))

    def compute_statistics(
        self, columns: FeatureSet, partners: FeatureSet, weighted_partners: Array
    ) -> Floats:
        """Compute each pair's equivalent chi-square as [column, partner], or -inf without a test.

        `weighted_partners` is `partners.values` times `residuals`.
        """
        left = columns.values.reshape(-1, len(self.residuals))
        right = weighted_partners.reshape(-1, len(self.residuals))
        scores = allocate_pooled_array((len(left), len(right)), np.float32)
        np.matmul(left, right.T, out=scores)
        statistics = allocate_pooled_array((len(columns.values), len(partners.values)), np.float64)
        table = _tabulate_joint_chi_squares(2 * partners.values.shape[1])
        _write_statistics(
            scores, columns, partners, self.variances, self.df_resid, table, statistics
        )
        return statistics


@dataclass(frozen=True)
class PartnerStatistics:
    """Computes the statistics of a block's columns with `partners`, for a `BlockFilter`."""

    first_stage: FirstStage
    partners: FeatureSet
    weighted_partners: Array
    is_categorical: bool  # of the block's columns

    def __call__(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        width = compute_block_width(block.row_count, _MAX_FEATURE_VALUES)
        starts = range(0, block.column_count, width)
        if len(starts) > 1:  # Packed and sparse blocks are too wide to expand at once.
            batches = np.split(np.arange(block.column_count), starts[1:])
            outputs = [[chunk for _, chunk in self(block.take(batch))] for batch in batches]
            yield slice(0, None), np.vstack(list(map(np.hstack, outputs)))
            return
        columns = self.first_stage.compute_features(block, self.is_categorical)
        step = max(_MAX_CHUNK_PAIRS // block.column_count, 128)
        for start in range(0, len(self.weighted_partners), step):
            chunk = slice(start, start + step)
            partners = self.partners.take(chunk)
            weighted = self.weighted_partners[chunk]
            yield chunk, self.first_stage.compute_statistics(columns, partners, weighted)


@cache
def _tabulate_joint_chi_squares(max_df: int) -> Floats:
    """Tabulate the χ²₁ quantile that has the tail of χ² with df degrees, as [df, step]."""
    df = np.arange(max_df + 1).clip(1)[:, None]
    log_pvalues = np.log(chdtrc(df, _TABLE_STEP * np.arange(_TABLE_LENGTH)))
    return compute_chi_square_quantiles(log_pvalues.ravel()).reshape(log_pvalues.shape)


# Dividing a p-value by the weight w lowers its equivalent chi-square by a little under -2 log w.
_LINE_PENALTY = -2 * np.log(LINE_WEIGHT)
_JOINT_PENALTY = -2 * np.log(1 - LINE_WEIGHT)


@inlined
def _combine_tests(line: float, joint: float, df: int, has_lines: bool, table: Floats) -> float:
    """Compute a pair's statistic from the z² of its lines, and the sum of its `df` values of z²."""
    position = min(joint * (1 / _TABLE_STEP), _TABLE_LENGTH - 2)
    index = np.uintp(position)
    lower = table[np.uintp(df), index]
    slope = (table[np.uintp(df), index + np.uintp(1)] - lower) * (1 / _TABLE_STEP)
    equivalent = lower + slope * (joint - index * _TABLE_STEP)
    if has_lines and df > 1:
        return max(line - _LINE_PENALTY, equivalent - _JOINT_PENALTY, 0.0)
    return float(equivalent) if df else -np.inf


@inlined
def _compute_variance(u: Array, v: Array, variances: Floats) -> float:
    """Compute Σ D (uv - mean)², given that ΣD = 1."""
    total = square_sum = broadcast_scalar(0)
    for row in range(0, len(variances), LANES):
        product = load(u, row) * load(v, row)
        weighted = product * load(variances, row)
        total += weighted
        square_sum += weighted * product
    return float(reduce_sum(square_sum) - reduce_sum(total) ** 2)


@inlined
def _to_likelihood_ratio(z_squared: float, df_resid: int) -> float:
    """Compute -ν log(1 - z² / ν), which has a χ² tail where z² is bounded by ν (Wallace 1959)."""
    return float(-df_resid * np.log1p(-min(z_squared / df_resid, 1 - 1e-12)))


@compiled
def _write_statistics(
    scores: Array,
    columns: FeatureSet,
    partners: FeatureSet,
    variances: Floats,
    df_resid: int,
    table: Floats,
    statistics: Floats,
) -> None:
    """Convert [column and feature, partner and feature] `scores` to `statistics`."""
    partner_count, feature_count = partners.gains.shape
    partner_df = np.zeros(partner_count, np.intp)
    for partner in range(partner_count):
        for k in range(feature_count):
            partner_df[partner] += partners.gains[partner, k] > 0
    partner_gains = partners.gains.reshape(-1)
    squares = np.empty(len(partner_gains))
    for column in range(len(statistics)):
        line_gain = columns.gains[column, 0]
        curve_gain = columns.gains[column, 1]
        column_df = int(line_gain > 0) + int(curve_gain > 0)
        line_scores = scores[2 * column]
        curve_scores = scores[2 * column + 1]
        for index in range(len(squares)):
            square = line_gain * line_scores[index] ** 2 + curve_gain * curve_scores[index] ** 2
            squares[index] = partner_gains[index] * square
        for partner in range(partner_count):
            first = np.uintp(partner * feature_count)
            line = line_gain * partner_gains[first] * line_scores[first] ** 2
            joint = 0.0
            for index in range(first, first + np.uintp(feature_count)):
                joint += squares[np.uintp(index)]
            df = column_df * partner_df[partner]
            has_lines = columns.has_line[column] & partners.has_line[partner]
            statistic = _combine_tests(line, joint, df, has_lines, table)
            if statistic >= _MIN_REFINED_CHI_SQUARE:
                line, joint = _refine_tests(scores, columns, column, partners, partner, variances)
                line = _to_likelihood_ratio(line, df_resid)
                joint = _to_likelihood_ratio(joint, df_resid)
                statistic = _combine_tests(line, joint, df, has_lines, table)
                statistic += _MARGIN * max(statistic - _MIN_REFINED_CHI_SQUARE, 0)
            statistics[column, partner] = statistic


@inlined
def _refine_tests(
    scores: Array,
    columns: FeatureSet,
    column: int,
    partners: FeatureSet,
    partner: int,
    variances: Floats,
) -> tuple[float, float]:
    """Compute the z² of the lines and the sum of all z², with each product's own variance."""
    feature_count = partners.gains.shape[1]
    line = joint = 0.0
    for j in range(2):
        for k in range(feature_count):
            gain = columns.gains[column, j] * partners.gains[partner, k]
            u = columns.values[column, j]
            v = partners.values[partner, k]
            variance = max(_compute_variance(u, v, variances), _MIN_UNEXPLAINED_FRACTION)
            joint += gain * scores[2 * column + j, feature_count * partner + k] ** 2 / variance
            line = line if j or k else joint
    return line, joint
