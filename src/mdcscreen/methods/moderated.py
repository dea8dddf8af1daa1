"""The moderated F test (Smyth 2004), which pools variances across the columns."""

import math
from collections.abc import Sequence

import numpy as np

from mdcscreen.methods.base import SinglePassScreener
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.base import BlockScorer, Scorer, finalize_block_scores
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.tails.combination import combine_pvalues_cauchy
from mdcscreen.stats.tails.f_distribution import compute_f_log_sf


class Moderated(SinglePassScreener):
    title = "Moderated F test"
    summary = (
        "The score is -log10 of the p-value of an F test of the column on the response, with the "
        "column's variance shrunk towards that of columns with a similar mean."
    )
    citation = "Smyth 2004"
    details = (
        "The variances' prior was fitted to all columns by empirical Bayes, with a spline trend in "
        "the mean (Law et al. 2014). The test assumes normal errors."
    )
    capabilities = frozenset(
        {
            Capability.CLASSES,
            Capability.COVARIATES,
            Capability.PVALUES,
            Capability.ADJUSTED_PVALUES,
            Capability.SUBJECTS,
        }
    )
    score_is_log_pvalue = True
    pools_variances = True
    needs_log_counts = True

    @classmethod
    def create_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> Scorer:
        return ModeratedScorer(null_model)


class ModeratedScorer(Scorer):
    """Tests columns in `null_model.column_model`, whose prior was fitted to all of X."""

    def __init__(self, null_model: FittedNullModel) -> None:
        assert null_model.column_model
        self.null_model = null_model
        self._column_model = null_model.column_model

    def create_categorical_scorer(self) -> BlockScorer:
        raise NotImplementedError  # the method lacks `Capability.CATEGORICAL_COLUMNS`

    def score_finite_block(self, block: Block, states: Array) -> ColumnScores:
        prior = self._column_model.prior
        sums = self._column_model.compute_sums_of_squares(block)
        log_variances = prior.compute_posterior_log_variances(
            sums.means, sums.log_residual_squares, sums.residual_df
        )
        log_f = sums.log_tested_squares - np.log(sums.tested_df) - log_variances
        total_df = sums.residual_df + prior.df
        # Missing values can leave a column without a contrast, or without degrees of freedom.
        is_testable = (sums.tested_df > 0) & (total_df > 0)
        test_log_pvalues = np.where(
            is_testable, compute_f_log_sf(log_f, sums.tested_df, total_df), 0
        )
        states[~(sums.is_varying & is_testable.any(axis=0))] = CONSTANT
        log_pvalues = test_log_pvalues[0]
        if len(test_log_pvalues) > 1:
            # The most general test weighs as much as the others together. A heuristic.
            weights = np.ones((len(test_log_pvalues), 1))
            weights[-1] = len(weights) - 1
            log_pvalues = combine_pvalues_cauchy(test_log_pvalues, weights * is_testable)
        scores = finalize_block_scores(states, -log_pvalues / math.log(10), (), log_pvalues, None)
        return scores._replace(inflation_log_pvalues=test_log_pvalues[0])
