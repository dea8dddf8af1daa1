"""The `shape` field: a label for how the response changes along a column.

The column is cut into a few bins of similar size. An *aspect* is a standardized function of the
response: its residuals, their ranks, a class indicator, or the distance from the median rank. For
the aspect with the largest between-bin sum of squares, let m_i be its mean and n_i the row count in
bin i. For bins i < k,

    z_ik = (m_k - m_i) / sqrt(1 / n_i + 1 / n_k).

A significant decrease followed by a significant increase is "U", the reverse is "peak", and both
together are "wavy". Otherwise the sign of the linear trend gives "rising" or "falling".

A column gets no label unless the bins differ, or have a trend, at a given significance level. These
tests use chi-square approximations and treat the rows as independent, so they only describe.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import BLOCK_VALUES, Array, Floats
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.stats.cutoffs import CutoffRule, PValue, Threshold, TopK
from mdcscreen.stats.effects.contrast import orient_effects
from mdcscreen.stats.effects.estimates import get_event_outcome
from mdcscreen.stats.effects.intervals import NORMAL_QUANTILE
from mdcscreen.stats.effects.linear import LinearEffects
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution

RISING, FALLING, TROUGH, PEAK, WAVY = range(5)
SHAPE_LABELS: tuple[str, ...] = ("rising", "falling", "U", "peak", "wavy")
NONMONOTONE_LABELS = SHAPE_LABELS[TROUGH:]
DISPERSION_LABELS = ("spread",) * len(SHAPE_LABELS)

# The family-wise level of each kind of test that lets a column have a shape.
SHAPE_ALPHA = 0.05
# Bins lose power, so a significant slope gets a shape if it still meets this level without this
# many of its most influential rows. Both are heuristics that reject most slopes of skewed noise.
CONFIRMATION_ALPHA = 0.01
TRIMMED_ROW_COUNT = 2
# Heuristic: a difference between bins is significant above this z score. It is clipped to these
# fractions of the largest |z|, so that a strong effect ignores a reversal in a few rows and a weak
# effect can still be nonmonotone.
SIGNIFICANT_Z_SCORE = 3.0
MIN_Z_FRACTION = 0.2
MAX_Z_FRACTION = 0.7
# Heuristic: a reversal is ignored below this fraction of the largest significant difference.
MIN_REVERSAL_FRACTION = 1 / 3
# Kurtosis minus squared skewness is 1 for two points (Pearson 1916), 1.8 for a uniform and 3 for a
# normal distribution. Heuristic: below this value a bin's responses form two groups.
MAX_BIMODAL_KURTOSIS = 1.7
# Heuristic: a curved mean also changes the distance from the median, so the dispersion aspect must
# have twice the sum of squares to be chosen.
DISPERSION_WEIGHT = 0.5
# The bin count grows as the cube root of n between these limits: 4 at n = 30 and 6 at n = 200.
MIN_BIN_COUNT = 4
MAX_BIN_COUNT = 12


class ResponseAspects(NamedTuple):
    """The functions of the response whose means are compared between bins."""

    row_vectors: Floats  # [row, 1 + aspect]; the first vector is all ones and counts the rows
    labels: Array  # [aspect, shape]
    weights: Floats  # of the sums of squares by which the strongest aspect is chosen
    has_dispersion: bool  # whether the last aspect is the distance from the median rank


class _BinnedShapes(NamedTuple):
    """Each column's strongest aspect, its shape, and the evidence that any aspect varies."""

    aspect_indices: Array
    shape_codes: Array
    log_pvalues: Floats


def compute_shape_level(cutoff: CutoffRule | None, column_count: int) -> float:
    """Compute the significance level of a selected column's shape: 1 if `cutoff` excludes noise."""
    may_select_noise = cutoff is None or isinstance(cutoff, TopK | Threshold)
    if isinstance(cutoff, PValue):
        may_select_noise = cutoff.alpha * column_count > SHAPE_ALPHA
    return SHAPE_ALPHA / column_count if may_select_noise else 1.0


@np.errstate(all="ignore")
def relax_shape_levels(levels: Floats, effects: LinearEffects, values: Floats, y: Floats) -> Floats:
    """Raise `levels` to 1 where the t test of `effects` meets them, unless outliers cause that.

    `effects` are the slopes of `y` on the n-by-k `values`.
    """
    t_squared = np.nan_to_num(np.square(effects.effect / effects.se))
    squares = effects.n * (t_squared / (t_squared + effects.n - 2))
    is_significant = _test_sum_of_squares(squares, 1, effects.n) < np.log(levels)
    indices = np.flatnonzero(is_significant & (levels < 1))
    is_confirmed = _test_trimmed_correlation(values[:, indices], y) < np.log(CONFIRMATION_ALPHA)
    relaxed = levels.copy()
    relaxed[indices[is_confirmed]] = 1
    return relaxed


def _test_trimmed_correlation(values: Floats, y: Floats) -> Floats:
    """Compute each column's log p-value without the rows that add most to its covariance with y."""

    def center(matrix: Floats, is_used: Array) -> Floats:
        used = np.where(is_used, matrix, 0)
        centered = np.where(is_used, used - used.sum(axis=0) / is_used.sum(axis=0), 0)
        return np.asarray(centered / np.abs(centered).max(axis=0))

    is_used = ~np.isnan(values)
    products = center(values, is_used) * center(y[:, None], is_used)
    products *= np.sign(products.sum(axis=0))
    trimmed_rows = np.argpartition(products, -TRIMMED_ROW_COUNT, axis=0)[-TRIMMED_ROW_COUNT:]
    np.put_along_axis(is_used, trimmed_rows, False, axis=0)
    x = center(values, is_used)
    residuals = center(y[:, None], is_used)
    r_squared = (x * residuals).sum(axis=0) ** 2 / (x * x).sum(axis=0) / (residuals**2).sum(axis=0)
    row_counts = is_used.sum(axis=0)
    return _test_sum_of_squares(row_counts * np.nan_to_num(r_squared), 1, row_counts)


class ShapeClassifier:
    """Classifies columns on their non-missing rows, given one null model.

    With `marker_class`, the response is that class's indicator, and the monotone shapes read
    "higher in" and "lower in" that class.
    """

    def __init__(self, null_model: FittedNullModel, marker_class: str | None = None) -> None:
        self._null_model = null_model
        self._marker_class = marker_class

    def classify_numeric_columns(self, values: Floats, alphas: Floats) -> Array:
        """Label each column of the n-by-k `values`, or give "" if its p-value exceeds `alphas`."""
        row_count, column_count = values.shape
        aspects = self._aspects
        shapes = np.empty(column_count, object)
        batch_width = max(BLOCK_VALUES // 4 // row_count, 1)
        for start in range(0, column_count, batch_width):
            batch = slice(start, start + batch_width)
            columns = np.ascontiguousarray(values[:, batch].T)
            aspect_indices, shape_codes, log_pvalues = _classify_shapes(columns, aspects)
            labels = aspects.labels[aspect_indices, shape_codes]
            is_spread = aspects.has_dispersion & (aspect_indices == len(aspects.labels) - 1)
            if is_spread.any():
                is_rising = shape_codes[is_spread] == RISING
                is_monotone = is_rising | (shape_codes[is_spread] == FALLING)
                is_split = _is_bimodal(columns[is_spread], is_rising, self._null_model.values)
                turns = np.where(is_rising, SHAPE_LABELS[TROUGH], SHAPE_LABELS[PEAK])
                labels[is_spread] = np.where(is_monotone & is_split, turns, labels[is_spread])
            shapes[batch] = np.where(log_pvalues <= np.log(alphas[batch]), labels, "")
        return shapes

    def classify_labeled_column(self, codes: Floats, labels: Sequence[str], alpha: float) -> str:
        """Name the level with the highest response, or return "" if the p-value exceeds `alpha`.

        Levels are compared by the lower limits of their means, so that a rare one does not win by
        chance.
        """
        is_observed = ~np.isnan(codes)
        level_indices = codes[is_observed].astype(np.intp)
        level_counts = np.bincount(level_indices)
        inverse_counts = 1 / np.maximum(level_counts, 1e-9)  # an empty level gets z = 0
        aspect_count = len(self._aspects.labels) - self._aspects.has_dispersion
        aspects = self._aspects.row_vectors[is_observed, 1 : 1 + aspect_count]
        centered = aspects - aspects.mean(axis=0)
        level_sums = np.array([np.bincount(level_indices, aspect) for aspect in centered.T])
        between_squares = (level_sums**2 @ inverse_counts).max(keepdims=True)
        df = int(np.count_nonzero(level_counts)) - 1
        log_pvalue = _test_sum_of_squares(between_squares, df, len(level_indices))[0]
        if min(log_pvalue + np.log(aspect_count), 0) > np.log(alpha):
            return ""
        if self._null_model.targets.shape[1] > 1:
            return "by level"
        means = level_sums[0] * inverse_counts
        lower_limits = means - NORMAL_QUANTILE * np.sqrt(inverse_counts)
        return f"higher at {labels[int(np.where(means > 0, lower_limits, -np.inf).argmax())]}"

    @cached_property
    def _aspects(self) -> ResponseAspects:
        response = self._null_model.response
        aspects = list(self._null_model.targets.T)
        names = response.labels or response.names
        labels = [SHAPE_LABELS] * len(aspects)
        is_continuous = not (response.labels or response.tau or get_event_outcome(response))
        if is_continuous:  # Ranks keep an outlier from producing a nonmonotone shape.
            aspects = list(map(compute_mid_ranks, aspects))

        has_dispersion = False
        if len(response.labels) == 2:
            aspects = [orient_effects(response, aspects[0])]
            labels = [(*self._format_two_class_labels(), *NONMONOTONE_LABELS)]
        elif len(names) == len(aspects) > 1:
            prefixes = ("higher", "lower", *NONMONOTONE_LABELS) if response.labels else SHAPE_LABELS
            labels = [tuple(f"{prefix} in {name}" for prefix in prefixes) for name in names]
        elif len(names) == 1 and (is_continuous or len(response.tau) > 1):
            ranks = aspects[0] if is_continuous else compute_mid_ranks(self._null_model.values)
            distances = np.abs(ranks - len(ranks) / 2)
            has_dispersion = bool(np.ptp(distances))
            if has_dispersion:
                aspects.append(distances)
                labels.append(DISPERSION_LABELS)

        standardized = standardize(np.column_stack(aspects))
        weights = np.ones(len(aspects))
        if is_continuous and has_dispersion:
            weights[-1] = DISPERSION_WEIGHT
        row_vectors = np.column_stack([np.ones(len(standardized)), standardized])
        return ResponseAspects(row_vectors, np.array(labels, object), weights, has_dispersion)

    def _format_two_class_labels(self) -> list[str]:
        """Return the labels of the rising and the falling shape for a response of two classes."""
        if self._marker_class is not None:
            return [f"higher in {self._marker_class}", f"lower in {self._marker_class}"]
        response = self._null_model.response
        event_first = np.argsort(orient_effects(response, np.array([1.0, 0.0])))
        return [f"higher in {response.labels[code]}" for code in event_first]


def _classify_shapes(columns: Floats, aspects: ResponseAspects) -> _BinnedShapes:
    """Classify each of the [column, row] `columns`."""
    bin_sums = _sum_by_bin(columns, aspects.row_vectors)
    bin_counts = bin_sums[..., 0]
    totals = bin_sums.sum(axis=1, keepdims=True)
    expected_sums = bin_sums[..., :1] * totals / np.maximum(totals[..., :1], 1)
    centered_sums = (bin_sums - expected_sums)[..., 1:]
    inverse_counts = 1 / np.maximum(bin_counts, 1e-9)  # an empty bin gets z = 0
    between_squares = np.einsum("cba,cb->ca", centered_sums * centered_sums, inverse_counts)
    aspect_indices = (between_squares * aspects.weights).argmax(axis=1)

    aspect_sums = centered_sums[np.arange(len(columns)), :, aspect_indices]
    means = aspect_sums * inverse_counts
    differences = means[:, None] - means[..., None]
    standard_errors = np.sqrt(inverse_counts[:, None] + inverse_counts[..., None])
    z_scores = np.triu(differences / standard_errors)  # [column, i, k]
    max_z = np.abs(z_scores).max(axis=(1, 2), keepdims=True)
    threshold = np.clip(SIGNIFICANT_Z_SCORE, MIN_Z_FRACTION * max_z, MAX_Z_FRACTION * max_z)
    changes = np.where(np.abs(z_scores) > threshold, differences, 0)
    min_change = MIN_REVERSAL_FRACTION * np.abs(changes).max(axis=(1, 2), keepdims=True)
    increases = changes > min_change
    decreases = changes < -min_change
    has_trough = (decreases.any(axis=1) & increases.any(axis=2)).any(axis=1)
    has_peak = (increases.any(axis=1) & decreases.any(axis=2)).any(axis=1)
    bin_mid_ranks = bin_counts.cumsum(axis=1) - bin_counts / 2
    row_counts = bin_counts.sum(axis=1)
    trend = (aspect_sums * bin_mid_ranks).sum(axis=1)
    conditions = [has_trough & has_peak, has_trough, has_peak, trend < 0]
    shape_codes = np.select(conditions, [WAVY, TROUGH, PEAK, FALLING], RISING)

    rank_squares = (bin_counts * (bin_mid_ranks - row_counts[:, None] / 2) ** 2).sum(axis=1)
    trend_squares = trend**2 / np.maximum(rank_squares, 1e-9)
    bin_df = np.count_nonzero(bin_counts, axis=1) - 1
    min_log_pvalues = np.minimum(
        _test_sum_of_squares(trend_squares, 1, row_counts),
        _test_sum_of_squares(between_squares.max(axis=1), bin_df, row_counts),
    )
    log_pvalues = np.minimum(min_log_pvalues + np.log(2 * len(aspects.labels)), 0)  # Bonferroni
    return _BinnedShapes(aspect_indices, shape_codes, log_pvalues)


def _test_sum_of_squares(squares: Floats, df: Array | int, row_counts: Floats | int) -> Floats:
    """Compute log p-values for `squares` of a standardized aspect, on `df` degrees of freedom.

    With R² = `squares` / n, the statistic -(n - 2 - df / 2) log(1 - R²) is about chi-square
    (Bartlett 1938).
    """
    df = np.maximum(df, np.ones(len(squares)))
    unexplained = np.maximum(1 - squares / np.maximum(row_counts, 1), 1e-12)
    statistics = -np.maximum(row_counts - 2 - df / 2, 0) * np.log(unexplained)
    distribution = GammaNormalDistribution.from_eigenvalue_power_sums(df, df, df, df)
    return distribution.compute_log_sf(statistics)


@np.errstate(all="ignore")
def _is_bimodal(columns: Floats, is_upper_end: Array, y: Floats) -> Array:
    """Return whether y forms two groups in each column's first bin, or last if `is_upper_end`.

    Such a column is a function of y with a turn, like a gene that peaks midway through a time
    course. A change of variance would leave one mode.
    """
    powers = standardize(y[:, None]) ** np.arange(5)
    bin_sums = _sum_by_bin(columns, powers)
    is_filled = bin_sums[..., 0] > 0
    last_bins = is_filled.shape[1] - 1 - is_filled[:, ::-1].argmax(axis=1)
    end_bins = np.where(is_upper_end, last_bins, is_filled.argmax(axis=1))
    end_sums = bin_sums[np.arange(len(columns)), end_bins].T
    m1, m2, m3, m4 = end_sums[1:] / end_sums[0]
    variance = m2 - m1**2
    third_moment = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth_moment = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    kurtosis = fourth_moment / variance**2
    return np.asarray(kurtosis - third_moment**2 / variance**3 < MAX_BIMODAL_KURTOSIS)


def _sum_by_bin(columns: Floats, row_vectors: Floats) -> Floats:
    """Sum the [row, vector] `row_vectors` in each column's bins, as [column, bin, vector]."""
    bin_edges = _compute_bin_edges(columns)
    bin_sums = np.zeros((*bin_edges.shape, row_vectors.shape[1]))
    _accumulate_bin_sums(columns, bin_edges, row_vectors, bin_sums)
    return bin_sums


@compiled
def _accumulate_bin_sums(
    columns: Floats, bin_edges: Floats, row_vectors: Floats, bin_sums: Floats
) -> None:
    """Add each row of `row_vectors` to its bin in `bin_sums`, which is [column, bin, vector]."""
    for column in range(len(columns)):
        for row in range(len(row_vectors)):
            bin_index = -1
            for edge in range(bin_edges.shape[1]):
                bin_index += columns[column, row] >= bin_edges[column, edge]
            if bin_index >= 0:  # NaN compares false with every edge
                for vector in range(row_vectors.shape[1]):
                    bin_sums[column, bin_index, vector] += row_vectors[row, vector]


def _compute_bin_edges(columns: Floats) -> Floats:
    """Compute the lower edge of each bin, as [column, bin].

    Tied values that span an edge go to the bin nearer the median, which isolates rare values.
    """
    sorted_values = np.sort(columns)  # NaN sorts last
    observed_counts = np.count_nonzero(~np.isnan(sorted_values), axis=1)[:, None]
    half_count = np.cbrt(columns.shape[1]) / 2 + 0.5
    bins_per_side = int(np.clip(half_count, MIN_BIN_COUNT // 2, MAX_BIN_COUNT // 2))
    lower_ranks = observed_counts * np.arange(bins_per_side + 1) // (2 * bins_per_side)
    upper_ranks = observed_counts - 1 - lower_ranks[:, :0:-1]
    lower_edges = np.take_along_axis(sorted_values, lower_ranks, axis=1)
    upper_values = np.take_along_axis(sorted_values, upper_ranks, axis=1)
    return np.hstack([lower_edges, np.nextafter(upper_values, np.inf)])
