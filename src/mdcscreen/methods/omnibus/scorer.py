"""Testing a block with every component of the omnibus test, and combining the p-values."""

import numpy as np

from mdcscreen.methods.aspects import RANK_HARMONICS, RANK_LOCATION
from mdcscreen.methods.omnibus.binning import bin_tall_columns
from mdcscreen.methods.omnibus.components import OmnibusComponent, balance_classes, build_components
from mdcscreen.methods.omnibus.normal_theory import NormalTheoryTest
from mdcscreen.methods.omnibus.sums import write_polynomial_features
from mdcscreen.methods.polynomials import NORMAL_SCORES, build_rank_transform_table
from mdcscreen.methods.scorers.base import (
    MIN_RESIDUAL_VARIANCE_FRACTION,
    BlockScorer,
    Scorer,
    create_empty_effects,
    finalize_block_scores,
)
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores, compute_column_states
from mdcscreen.methods.scorers.composite import mark_collinear_kernels
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block, LabelBlock
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.effects.linear import LinearEffects
from mdcscreen.stats.effects.one_step import estimate_linear_effects
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.kernels.features import FeatureKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.factory import create_score_test
from mdcscreen.stats.score_tests.slope import bound_linear_log_pvalues, compute_linear_form
from mdcscreen.stats.tails.combination import combine_pvalues_cauchy

# A normal-theory p-value below the first threshold is replaced by that of the score test. The
# second applies if either side of the test consists of normal scores, which needs enough rows and
# few ties. All four are heuristics that trade time against accuracy of moderate p-values.
REFINEMENT_LOG_PVALUE = np.log(0.01)
NORMAL_REFINEMENT_LOG_PVALUE = np.log(1e-5)
MIN_ROWS_FOR_NORMALITY = 50
MAX_TIED_FRACTION_FOR_NORMALITY = 0.02


class OmnibusScorer(Scorer):
    """Applies the linear test to every column, and the components in two stages.

    With dependent rows normal theory does not apply, so every column enters the second stage.
    """

    has_score_test = True

    def __init__(self, null_model: FittedNullModel) -> None:
        self.null_model = balance_classes(null_model)
        self.components = build_components(self.null_model)
        models = dict.fromkeys([self.null_model, *(item.null_model for item in self.components)])
        self.score_tests = {model: create_score_test(model, "independence") for model in models}
        builders = [score_test.form_builder for score_test in self.score_tests.values()]
        self.max_block_width = min(builder.max_block_width for builder in builders)
        self.accepts_count_runs = all(builder.needs_only_runs for builder in builders)
        self.first_stage = NormalTheoryTest(self.components)
        row_count = len(null_model.targets)
        _, tie_counts = np.unique(null_model.values, return_counts=True)
        # Whether the normal scores of a complete variable without ties can be treated as normal.
        self.allows_normality = (
            row_count >= MIN_ROWS_FOR_NORMALITY
            and not null_model.fitted_models
            and tie_counts.max() <= MAX_TIED_FRACTION_FOR_NORMALITY * row_count + 1
        )

    def create_categorical_scorer(self) -> BlockScorer:
        return self._score_categorical

    def score_finite_block(self, block: Block, states: Array) -> ColumnScores:
        score_test = self.score_tests[self.null_model]
        builder = score_test.form_builder
        form = compute_linear_form(score_test, block)
        linear_sums = builder.compute_linear_sums(form)
        residual_fractions = block.flatten_lanes(
            linear_sums.residual_sum_of_squares / linear_sums.sum_of_squares
        )
        states[residual_fractions < MIN_RESIDUAL_VARIANCE_FRACTION] = CONSTANT
        lane_effects = estimate_linear_effects(builder.null_model, form, linear_sums)
        linear_effects = LinearEffects(*map(block.flatten_lanes, lane_effects))
        linear_log_pvalues = score_test.compute_log_pvalues(form)
        log_pvalues, is_applicable = self._test_components(
            bin_tall_columns(block), residual_fractions, states != CONSTANT
        )
        log_pvalues = np.vstack([block.flatten_lanes(linear_log_pvalues), log_pvalues])
        is_applicable = np.vstack([np.full(block.column_count, True), is_applicable])
        column_scores = self._combine_tests(states, log_pvalues, is_applicable, linear_effects)
        bounded = bound_linear_log_pvalues(
            self.null_model, "independence", form, linear_log_pvalues
        )
        return column_scores._replace(linear_log_pvalues=block.flatten_lanes(bounded))

    @np.errstate(all="ignore")
    def _score_categorical(self, codes: Block) -> ColumnScores:
        """Test each aspect once for a difference between the levels."""
        block = LabelBlock(codes.tiles, codes.column_count)
        states = compute_column_states(codes)
        harmonic_models = [
            item.null_model for item in self.components if item.aspect == RANK_HARMONICS
        ]
        log_pvalues = []
        for model, score_test in self.score_tests.items():
            if model in harmonic_models[1:]:
                continue
            builder = score_test.form_builder
            kernel = CategoricalKernel(block.get_runs(builder.row_vectors), as_means=True)
            form = builder.compute_form(block, kernel)
            log_pvalues.append(block.flatten_lanes(score_test.compute_log_pvalues(form)))
            if model is self.null_model:
                mark_collinear_kernels(form, states)
        is_applicable = np.full((len(log_pvalues), 1), True)
        return self._combine_tests(
            states, np.array(log_pvalues), is_applicable, create_empty_effects(block)
        )

    def _test_components(
        self, block: Block, residual_fractions: Floats, is_varying: Array
    ) -> tuple[Floats, Array]:
        """Return the log p-values, and which of them enter the combination, as [component, column].

        `residual_fractions` is x'Px / x'x, the part of each column that the covariates leave.
        """
        statistics, distinct_counts = self.first_stage.compute_statistics(block)
        is_applicable = np.array(
            [distinct_counts >= item.min_distinct_values for item in self.components]
        )
        log_pvalues = self.first_stage.compute_log_pvalues(
            statistics / np.fmax(residual_fractions, 1), distinct_counts
        )
        # Covariates seldom shrink a column's polynomials by more than its linear term, so scaling Q
        # by the latter gives an approximate lower bound on the p-value.
        lower_bounds = log_pvalues
        if self.null_model.basis is not None:
            lower_bounds = self.first_stage.compute_log_pvalues(
                statistics / residual_fractions, distinct_counts
            )
        for index, component in enumerate(self.components):
            is_normal = self._has_normal_side(component, block, distinct_counts)
            thresholds = np.where(is_normal, NORMAL_REFINEMENT_LOG_PVALUE, REFINEMENT_LOG_PVALUE)
            needs_test = (lower_bounds[index] < thresholds) | self.null_model.has_dependent_rows
            candidates = np.flatnonzero(needs_test & is_applicable[index] & is_varying)
            if len(candidates):
                candidate_block = block.take(candidates)
                log_pvalues[index, candidates] = self._test_component(component, candidate_block)
        return log_pvalues, is_applicable

    def _has_normal_side(
        self, component: OmnibusComponent, block: Block, distinct_counts: Floats
    ) -> Array | bool:
        """Mark the columns for which the targets or the polynomial are complete normal scores."""
        if not self.allows_normality:
            return False
        if component.aspect == RANK_LOCATION:
            return np.asarray(block.flatten_lanes(block.observed_counts) == block.row_count)
        is_linear_in_scores = component.transform == NORMAL_SCORES and component.degree == 1
        return is_linear_in_scores and distinct_counts == block.row_count

    def _test_component(self, component: OmnibusComponent, block: Block) -> Floats:
        raise_if_cancelled()
        score_test = self.score_tests[component.null_model]
        builder = score_test.form_builder
        runs = block.get_runs(builder.row_vectors)
        features = np.empty((*runs.values.shape[:2], component.degree, LANES))
        rank_table = build_rank_transform_table(block.row_count)
        degree = write_polynomial_features(runs, rank_table, component.transform, features)
        form = builder.compute_form(block, FeatureKernel(runs, features[:, :, :degree]))
        return block.flatten_lanes(score_test.compute_log_pvalues(form))

    def _combine_tests(
        self, states: Array, log_pvalues: Floats, is_applicable: Array, effects: LinearEffects
    ) -> ColumnScores:
        """Combine `log_pvalues`, given as [test, column] with the linear test first."""
        combined = combine_pvalues_cauchy(log_pvalues, is_applicable)
        combined = np.maximum(combined, self.null_model.min_log_pvalue)
        scores = combined / -np.log(10)
        column_scores = finalize_block_scores(states, scores, (), combined, effects)
        return column_scores._replace(inflation_log_pvalues=log_pvalues[0])
