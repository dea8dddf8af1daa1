"""Scoring categorical columns and groups of columns on the scale of numeric columns.

Under the null hypothesis the raw score grows with the number of levels or members. So a weak effect
receives the score at which a normally distributed column has the same first-stage p-value
(null-quantile matching), which favors no kind of noise. But a far tail depends on the rarest level,
and measures significance, not strength. So a strong effect receives the score of a normal column
that explains the same fraction of the variance, estimated by the adjusted R². Between the two
regimes, the score is interpolated linearly in log p.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdcscreen.methods.scorers.base import (
    MIN_RESIDUAL_TRACE_FRACTION,
    create_empty_effects,
    finalize_block_scores,
)
from mdcscreen.methods.scorers.column_scores import (
    COMPLETE,
    CONSTANT,
    INFINITE,
    ColumnScores,
    compute_column_states,
    merge_column_scores,
)
from mdcscreen.methods.scorers.normal_scale import NormalColumnScale
from mdcscreen.methods.scorers.r_squared import estimate_r_squared, estimate_unadjusted_r_squared
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block, LabelBlock
from mdcscreen.numerics.block_splitting import split_into_blocks
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.centering import compute_unit_rows
from mdcscreen.numerics.runs import Runs
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.kernels.groups import GroupKernel
from mdcscreen.stats.kernels.linear_groups import LinearGroupKernel, count_linear_features
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.score_tests.factory import create_score_test
from mdcscreen.stats.score_tests.forms import QuadraticForm

if TYPE_CHECKING:
    from mdcscreen.methods.base import MeanMethod

# Groups are scored in batches to amortize the interpreter's overhead, which is negligible beside
# one group's O(n²) work above the row limit. Both are heuristics that do not affect the scores.
GROUP_BATCH_SIZE = 16
MAX_ROWS_FOR_BATCHING = 2048

# The p-values between which R² replaces null-quantile matching. They are heuristics. The first is
# small enough that noise is matched, and the second is its square, for a gradual transition.
WEAK_EFFECT_LOG_PVALUE = np.log(1e-6)
STRONG_EFFECT_LOG_PVALUE = np.log(1e-12)
# In R², a level with fewer rows than this is weighted down in proportion. A heuristic that keeps a
# single row from dominating the tail of a skewed response.
MIN_FULL_WEIGHT_LEVEL_SIZE = 5

type _KernelFactory = Callable[[Runs], Kernel]

# By `MeanMethod.group_metric`. Double-centered squared distances are twice the linear kernel.
_GROUP_KERNELS: Mapping[str, Callable[..., Kernel]] = {
    "euclidean": partial(GroupKernel, metric="euclidean"),
    "sqeuclidean": LinearGroupKernel,
}


class _LevelMeansKernel(CategoricalKernel):
    """The projection on the levels' means, with less weight for levels that are rare and small."""

    def __init__(self, runs: Runs) -> None:
        super().__init__(runs)
        level_counts = np.count_nonzero(self._sizes, axis=1, keepdims=True)
        mean_sizes = self._row_counts / np.maximum(level_counts, 1)
        min_sizes = np.minimum(mean_sizes, MIN_FULL_WEIGHT_LEVEL_SIZE)
        self._weights = 1 / np.maximum(self._sizes, min_sizes)


class _StandardizedGroup(NamedTuple):
    group_index: int
    points: Floats  # the standardized columns, on the rows where at least one is not missing
    row_indices: Floats  # as floats, with NaN for the other rows


class CompositeScorer:
    """Scores and tests categorical columns and groups."""

    def __init__(
        self,
        method: MeanMethod,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> None:
        self.method = method
        self.computes_pvalues = settings.null is not None
        self.adjusts_scores = null_model.is_adjusted
        self.score_test = create_score_test(
            null_model, settings.null, settings.log_pvalue_refinement_threshold
        )
        self.form_builder = self.score_test.form_builder
        self.permuted_error_sums = list(map(self.form_builder.create_error_sums, permuted_models))
        is_batched = len(null_model.targets) <= MAX_ROWS_FOR_BATCHING
        self.batch_size = GROUP_BATCH_SIZE if is_batched else 1
        self.scale = NormalColumnScale(method, self.form_builder)

    def score_categorical(self, codes: Block) -> ColumnScores:
        """Score a block of category codes."""
        block = LabelBlock(codes.tiles, codes.column_count)
        states = compute_column_states(block)
        return self._score_block(
            block, self.method.create_categorical_kernel, _LevelMeansKernel, states
        )

    def score_groups(self, values: Floats, groups: Sequence[Indices]) -> ColumnScores:
        """Score `groups`, each a set of column indices in `values`.

        A missing value is replaced by its column's mean, unless the group's whole row is missing.
        """
        standardized, column_states = _standardize_columns(values)
        all_rows = np.arange(len(values), dtype=float)
        states = np.full(len(groups), CONSTANT, np.int8)
        parts = []
        # The groups in one batch must have the same number of sketch components.
        batches = defaultdict[int, list[_StandardizedGroup]](list)
        for group_index, members in enumerate(groups):
            raise_if_cancelled()
            varying_members = members[column_states[members] != CONSTANT]
            if len(varying_members):
                states[group_index] = column_states[varying_members].max()
            if states[group_index] in (CONSTANT, INFINITE):
                continue
            points = standardized[varying_members].T
            row_indices = all_rows
            if states[group_index] != COMPLETE:
                is_observed = ~np.isnan(values[:, varying_members]).all(axis=1)
                points = points[is_observed]
                row_indices = np.where(is_observed, all_rows, np.nan)
            component_count = count_linear_features(points)
            batches[component_count].append(_StandardizedGroup(group_index, points, row_indices))
            if len(batches[component_count]) == self.batch_size:
                parts.append(self._score_batch(batches.pop(component_count), states))
        parts += [self._score_batch(batch, states) for batch in batches.values()]
        log_pvalues = np.zeros(len(groups)) if self.computes_pvalues else None
        defaults = ColumnScores(np.zeros(len(groups)), states, log_pvalues)
        return merge_column_scores([(slice(None), defaults), *parts], len(groups))

    def _score_batch(
        self, batch: list[_StandardizedGroup], states: Array
    ) -> tuple[Indices, ColumnScores]:
        group_indices = np.array([group.group_index for group in batch])
        points = [group.points for group in batch]
        block = Block.from_array(np.transpose([group.row_indices for group in batch]))
        create_kernel = partial(_GROUP_KERNELS[self.method.group_metric], points=points)
        create_projection = partial(LinearGroupKernel.create_projection, points=points)
        group_states = states[group_indices]
        return group_indices, self._score_block(
            block, create_kernel, create_projection, group_states
        )

    @np.errstate(all="ignore")
    def _score_block(
        self,
        block: Block,
        create_kernel: _KernelFactory,
        create_projection: _KernelFactory,
        states: Array,
    ) -> ColumnScores:
        """Test with the method's kernel, and estimate R² with that of least squares."""
        builder = self.form_builder
        runs = block.get_runs(builder.row_vectors)
        form = builder.compute_form(block, create_kernel(runs))
        mark_collinear_kernels(form, states)
        log_pvalues = linear_effects = None
        if self.computes_pvalues:
            log_pvalues = self.score_test.compute_log_pvalues(form)
            linear_effects = create_empty_effects(block)

        @cache
        def get_projection() -> tuple[QuadraticForm, KernelSums]:
            kernel = create_projection(runs)
            return builder.compute_form(block, kernel), kernel.compute_sums()

        compute_scores = partial(self._compute_scores, block, form, get_projection)
        permuted_scores = map(compute_scores, self.permuted_error_sums)
        return finalize_block_scores(
            states, compute_scores(None), permuted_scores, log_pvalues, linear_effects
        )

    def _compute_scores(
        self,
        block: Block,
        form: QuadraticForm,
        get_projection: Callable[[], tuple[QuadraticForm, KernelSums]],
        error_sums: ErrorSums | None,
    ) -> Floats:
        """Score `form`, against the permuted residuals of `error_sums` if those are given."""
        log_pvalues = self.score_test.compute_first_stage_log_pvalues(
            self._permute_form(form, error_sums)
        )
        matched_scores = self.scale.convert_log_pvalues(log_pvalues)
        is_categorical = isinstance(block, LabelBlock)
        if not (is_categorical or (log_pvalues < WEAK_EFFECT_LOG_PVALUE).any()):
            return matched_scores  # which saves the eigendecompositions of weak groups

        projection_form, projection_sums = get_projection()
        projection_form = self._permute_form(projection_form, error_sums)
        if is_categorical:
            # The method's kernel may be dominated by the largest levels, or by the rarest.
            projection_log_pvalues = self.score_test.compute_first_stage_log_pvalues(
                projection_form
            )
            log_pvalues = np.fmin(log_pvalues, projection_log_pvalues)
        weights = np.interp(log_pvalues, [STRONG_EFFECT_LOG_PVALUE, WEAK_EFFECT_LOG_PVALUE], [1, 0])
        if self.adjusts_scores:
            # A permuted form keeps the observed F'r, so it cannot be whitened. It is rarely strong.
            is_whitened = (weights > 0) & (error_sums is None)
            r_squared = estimate_r_squared(projection_form, projection_sums, is_whitened)
        else:
            r_squared = estimate_unadjusted_r_squared(projection_form)
        # A numeric column's score is multiplied by its fraction of non-missing rows too.
        observed_fractions = block.observed_counts.ravel() / block.row_count
        strong_scores = self.scale.convert_r_squared(r_squared) * observed_fractions
        if not is_categorical:
            # A group's R² omits nonlinear effects, which its p-value includes.
            strong_scores = np.fmax(strong_scores, matched_scores)
        scores = matched_scores + weights * (strong_scores - matched_scores)
        return np.where(np.isfinite(scores), scores, matched_scores)

    def _permute_form(self, form: QuadraticForm, error_sums: ErrorSums | None) -> QuadraticForm:
        return form if error_sums is None else self.form_builder.permute_form(form, error_sums)


def mark_collinear_kernels(form: QuadraticForm, states: Array) -> None:
    """Set `states` to CONSTANT where the covariates explain the whole kernel of `form`."""
    if form.projected:
        tolerance = MIN_RESIDUAL_TRACE_FRACTION * form.kernel_sums.trace
        states[form.block.flatten_lanes(form.projected.spectrum.trace < tolerance)] = CONSTANT


def _standardize_columns(values: Floats) -> tuple[Floats, Array]:
    """Return the columns as rows of variance 1, with 0 for a missing value, and their states."""
    standardized = np.empty(values.shape[::-1])
    states = np.empty(values.shape[1], np.int8)
    for column_indices, block in split_into_blocks(values):
        scaled = compute_unit_rows(block.tiles) * np.sqrt(block.observed_counts.reshape(-1, 1))
        standardized[column_indices] = scaled[: block.column_count]
        states[column_indices] = compute_column_states(block)
    return standardized, states
