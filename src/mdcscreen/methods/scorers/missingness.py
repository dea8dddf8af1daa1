"""The test of each column's missingness indicator against the response.

A score uses only a column's complete rows, so it cannot show that the missing rows differ from the
others. The indicator is tested as `"sis"` would test a 0/1 column, under the same null model.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.methods.scorers.base import MIN_RESIDUAL_TRACE_FRACTION, BlockScorer
from mdcscreen.methods.scorers.column_scores import ColumnScores
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.missingness import MissingnessBlock
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel

if TYPE_CHECKING:
    from mdcscreen.stats.score_tests.base import ScoreTest

# The family-wise level at which the summary names a column. Larger p-values are not refined.
MISSINGNESS_ALPHA = 0.01


class MissingnessTest:
    """Tests the missingness indicators of a block. Instances are picklable."""

    def __init__(self, null_model: FittedNullModel, hypothesis: str | None) -> None:
        self._null_model = null_model
        self._hypothesis = hypothesis or "independence"

    @cached_property
    def _score_test(self) -> ScoreTest:
        # A plain screen of complete columns does not import the score tests.
        from mdcscreen.stats.score_tests.factory import create_score_test

        return create_score_test(self._null_model, self._hypothesis, math.log(MISSINGNESS_ALPHA))

    def compute_log_pvalues(self, block: Block) -> Floats:
        """Compute each column's log p-value, or NaN if it has no missing value."""
        log_pvalues = np.full(block.column_count, np.nan)
        is_incomplete = block.flatten_lanes(block.observed_counts) < block.row_count
        if not is_incomplete.any():
            return log_pvalues
        max_width = self._score_test.form_builder.max_block_width
        if block.column_count <= max_width:
            return np.where(is_incomplete, self._test_indicators(block), np.nan)
        incomplete_indices = np.flatnonzero(is_incomplete)
        for start in range(0, len(incomplete_indices), max_width):
            batch = incomplete_indices[start : start + max_width]
            log_pvalues[batch] = self._test_indicators(block.take(batch))
        return log_pvalues

    def extend_scores(self, scorer: BlockScorer, block: Block) -> ColumnScores:
        """Apply `scorer` to `block`, and add the log p-values if a value is missing."""
        column_scores = scorer(block)
        if block.is_complete:
            return column_scores
        return column_scores._replace(missingness_log_pvalues=self.compute_log_pvalues(block))

    @np.errstate(all="ignore")
    def _test_indicators(self, block: Block) -> Floats:
        """An indicator that is constant, or that the covariates determine, gets p = 1."""
        indicators = MissingnessBlock(block)
        builder = self._score_test.form_builder
        kernel = LinearKernel(indicators.get_runs(builder.row_vectors))
        form = builder.compute_form(indicators, kernel)
        is_testable = form.kernel_sums.trace > 0
        if form.projected:
            min_trace = MIN_RESIDUAL_TRACE_FRACTION * form.kernel_sums.trace
            is_testable &= form.projected.spectrum.trace > min_trace
        log_pvalues = self._score_test.compute_first_stage_log_pvalues(form)
        log_pvalues = self._score_test.refine_log_pvalues(form, log_pvalues * is_testable)
        return block.flatten_lanes(np.where(is_testable, np.fmin(log_pvalues, 0), 0))
