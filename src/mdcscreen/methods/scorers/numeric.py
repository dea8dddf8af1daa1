"""Scoring numeric columns with a `Method`.

Scores, p-values and permuted scores all come from one sort of the block. Covariates are removed
either from the column (`NumericScorer`) or from its kernel (`ProjectedKernelScorer`).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from mdcscreen.methods.scorers.base import (
    MIN_RESIDUAL_VARIANCE_FRACTION,
    BlockScorer,
    LeadingColumnScorer,
    Scorer,
    finalize_block_scores,
)
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores, compute_column_states
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.residuals import FlatBasis, residualize_block
from mdcscreen.numerics.rounding import find_rounding_ranges
from mdcscreen.numerics.tiles import allocate_ranges
from mdcscreen.stats.effects.linear import LinearEffects
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel

if TYPE_CHECKING:
    from mdcscreen.methods.base import MeanMethod, Method, QuadraticFormMethod
    from mdcscreen.stats.score_tests.forms import QuadraticForm


class MethodScorer[MethodT: Method](Scorer):
    """The state that both scorers share."""

    def __init__(
        self,
        method: MethodT,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> None:
        self.method = method
        self.settings = settings
        self.null_model = null_model
        self.permuted_models = permuted_models
        self.accepts_compact_blocks = method.accepts_compact_blocks

    def create_categorical_scorer(self) -> BlockScorer:
        from mdcscreen.methods.scorers.composite import CompositeScorer

        method = cast("MeanMethod", self.method)  # No other supports categorical columns.
        scorer = CompositeScorer(method, self.settings, self.null_model, self.permuted_models)
        return scorer.score_categorical

    def _initialize_score_test(self) -> None:
        # A screen without p-values or covariates does not import the score tests.
        from mdcscreen.stats.score_tests.factory import create_score_test

        self.score_test = create_score_test(
            self.null_model, self.settings.null, self.settings.log_pvalue_refinement_threshold
        )
        self.has_score_test = True
        self.form_builder = self.score_test.form_builder
        self.max_block_width = self.form_builder.max_block_width
        self.accepts_count_runs = self.form_builder.needs_only_runs

    def _compute_log_pvalues(self, form: QuadraticForm) -> Floats:
        """Test `form`. A method with a batch kernel also applies the floor that its bounds need."""
        from mdcscreen.stats.score_tests.pvalue_floor import apply_pvalue_floor, has_pvalue_floor

        log_pvalues = self.score_test.compute_log_pvalues(form)
        tests_independence = self.settings.null == "independence"
        if self.method.batch_kernel and tests_independence and has_pvalue_floor(self.null_model):
            apply_pvalue_floor(form, log_pvalues)
        return log_pvalues

    def _add_slope_tests(self, column_scores: ColumnScores, form: QuadraticForm) -> ColumnScores:
        """Add `linear_log_pvalues` to the scores of `form`. For "sis" they are its own p-values."""
        from mdcscreen.stats.score_tests.slope import compute_slope_log_pvalues

        if not (self.settings.tests_slopes and self.null_model.has_slope):
            return column_scores
        log_pvalues = column_scores.log_pvalues
        if not isinstance(form.kernel, LinearKernel):
            log_pvalues = compute_slope_log_pvalues(
                self.null_model, self.settings.null, self.score_test, form.block
            )
        return column_scores._replace(linear_log_pvalues=log_pvalues)


class NumericScorer(MethodScorer["Method"]):
    """Applies `score_block` to the columns or, with covariates, to their residuals."""

    def __init__(
        self,
        method: Method,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> None:
        super().__init__(method, settings, null_model, permuted_models)
        self.covariate_basis = FlatBasis.from_basis(null_model.basis) if null_model.basis else None
        self.permuted_methods = [type(method)(model) for model in permuted_models]
        if settings.null:
            self._initialize_score_test()

    @property
    def fast_path(self) -> LeadingColumnScorer | None:
        is_plain = not (self.settings.null or self.permuted_models or self.null_model.is_adjusted)
        return self._score_leading_columns if is_plain and self.method.has_fast_path else None

    def score_finite_block(self, block: Block, states: Array) -> ColumnScores:
        if self.covariate_basis is not None:
            block = residualize_block(block, self.covariate_basis)
            states[compute_column_states(block) == CONSTANT] = CONSTANT
        scores = self.method.score_block(block).ravel()
        form = log_pvalues = linear_effects = None
        if self.settings.null:
            form, log_pvalues, linear_effects = self._test_scores(block, scores)
        permuted_scores = (method.score_block(block) for method in self.permuted_methods)
        column_scores = finalize_block_scores(
            states, scores, permuted_scores, log_pvalues, linear_effects, _compute_shrinkage(block)
        )
        return self._add_slope_tests(column_scores, form) if form else column_scores

    def _score_leading_columns(self, columns: Array) -> tuple[int, ColumnScores]:
        if type(columns) not in (np.ndarray, np.memmap) or columns.dtype not in ("f8", "f4"):
            return 0, ColumnScores(np.empty(0), np.empty(0))
        ranges = allocate_ranges(columns.shape[1])
        scores = self.method.score_leading_columns(columns, ranges)
        min_values, max_values = ranges[:, : len(scores)]
        scores[find_rounding_ranges(min_values, max_values)] = np.nan
        states = np.isnan(scores) * np.int8(CONSTANT)
        np.fmax(scores, 0, out=scores)
        column_scores = ColumnScores(scores, states, min_values=min_values, max_values=max_values)
        return len(scores), column_scores

    def _test_scores(
        self, block: Block, scores: Floats
    ) -> tuple[QuadraticForm, Floats, LinearEffects]:
        """Return the form, the log p-values and the effects. Q is recovered from `scores`."""
        from mdcscreen.stats.effects.one_step import estimate_linear_effects

        method = cast("QuadraticFormMethod", self.method)  # No other supports p-values.
        builder = self.form_builder
        response_sums = method.compute_response_sums(block)

        def compute_statistic(kernel_sums: KernelSums, residual_sums: KernelSums) -> Floats:
            return scores * method.compute_normalizer(kernel_sums, response_sums or residual_sums)

        kernel = method.create_kernel(block.get_runs(builder.row_vectors))
        form = builder.compute_form_from_statistic(block, kernel, compute_statistic)
        linear_sums = builder.compute_linear_sums(form)
        linear_effects = estimate_linear_effects(builder.null_model, form, linear_sums)
        if response_sums is None:
            log_pvalues = self._compute_log_pvalues(form)
        else:
            # The second stage is a saddlepoint approximation that requires B = rr'.
            form = replace(form, residual_sums=response_sums)
            log_pvalues = self.score_test.compute_first_stage_log_pvalues(form)
        return form, np.maximum(log_pvalues, self.null_model.min_log_pvalue), linear_effects


class ProjectedKernelScorer(MethodScorer["MeanMethod"]):
    """Scores Q = r'Ar given covariates or dependent rows, which are projected out of A."""

    def __init__(
        self,
        method: MeanMethod,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> None:
        super().__init__(method, settings, null_model, permuted_models)
        self._initialize_score_test()
        self.permuted_error_sums = list(map(self.form_builder.create_error_sums, permuted_models))

    def score_finite_block(self, block: Block, states: Array) -> ColumnScores:
        from mdcscreen.stats.effects.one_step import estimate_linear_effects

        builder = self.form_builder
        kernel = self.method.create_kernel(block.get_runs(builder.row_vectors))
        form = builder.compute_form(block, kernel)
        linear_sums = builder.compute_linear_sums(form)
        tolerance = MIN_RESIDUAL_VARIANCE_FRACTION * linear_sums.sum_of_squares
        states[block.flatten_lanes(linear_sums.residual_sum_of_squares < tolerance)] = CONSTANT
        log_pvalues = linear_effects = None
        if self.settings.null:
            log_pvalues = self._compute_log_pvalues(form)
            linear_effects = estimate_linear_effects(builder.null_model, form, linear_sums)
        scores = self._score_form(form)
        permuted_scores = (
            self._score_form(builder.permute_form(form, error_sums))
            for error_sums in self.permuted_error_sums
        )
        column_scores = finalize_block_scores(
            states, scores, permuted_scores, log_pvalues, linear_effects, _compute_shrinkage(block)
        )
        return self._add_slope_tests(column_scores, form) if self.settings.null else column_scores

    def _score_form(self, form: QuadraticForm) -> Floats:
        normalizer = self.method.compute_normalizer(form.kernel_sums, form.residual_sums)
        return form.compute_unadjusted_statistic() / normalizer


def _compute_shrinkage(block: Block) -> Floats:
    """Compute m / n for each column with m non-missing rows.

    A null score is of order 1 / m, so this factor puts all columns on the null scale of 1 / n.
    """
    return np.asarray(block.flatten_lanes(block.observed_counts) / block.row_count)
