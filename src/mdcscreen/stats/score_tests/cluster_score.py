"""The test of a response that varies within subjects, for any dependence within them.

Each target gets the larger of two p-values: under the random intercept, and under random signs for
the subjects' contributions to the score. The second allows for any dependence within subjects, but
assumes symmetric contributions, which rare values violate. The first does not assume symmetry. The
targets are combined by Simes's rule.

A column that is constant within subjects gets the more powerful test of the subjects' totals.
"""

from typing import cast

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.subjects import RandomInterceptCovariance
from mdcscreen.stats.score_tests.base import ScoreTest
from mdcscreen.stats.score_tests.cluster_forms import ClusterScoreForm, RandomInterceptFormBuilder
from mdcscreen.stats.score_tests.cluster_means import ClusterMeansTest
from mdcscreen.stats.score_tests.forms import QuadraticForm, create_independent_builder
from mdcscreen.stats.score_tests.two_stage import TwoStageScoreTest
from mdcscreen.stats.tails.combination import combine_pvalues_simes
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution
from mdcscreen.stats.tails.rademacher import compute_rademacher_log_pvalues


class ClusterScoreTest(ScoreTest):
    """The first stage uses the working model only. The second stage replaces every p-value.

    If `flips_signs` is False the random signs are skipped, for callers that need only scores.
    """

    def __init__(
        self, null_model: FittedNullModel, covariance: RandomInterceptCovariance, flips_signs: bool
    ) -> None:
        summarize = _compute_sign_flip_log_pvalues if flips_signs else _skip_sign_flips
        form_builder = RandomInterceptFormBuilder(null_model, covariance.intercept_fits, summarize)
        super().__init__(form_builder, log_pvalue_refinement_threshold=0.0)
        self._totals_test = covariance.totals_model and ClusterMeansTest(
            covariance.subjects,
            TwoStageScoreTest(create_independent_builder(covariance.totals_model), 0.0),
        )

    def compute_first_stage_log_pvalues(self, form: QuadraticForm) -> Floats:
        target_scores = cast("ClusterScoreForm", form).target_scores
        traces = np.sum([score.traces for score in target_scores], axis=0)
        return _compute_model_log_pvalues(traces, form.statistic)

    def refine_log_pvalues(self, form: QuadraticForm, log_pvalues: Floats) -> Floats:
        target_scores = cast("ClusterScoreForm", form).target_scores
        model_log_pvalues = [
            _compute_model_log_pvalues(score.traces, score.statistic) for score in target_scores
        ]
        sign_flip_log_pvalues = [score.contribution_summary for score in target_scores]
        log_pvalues_by_target = np.maximum(model_log_pvalues, sign_flip_log_pvalues)
        log_pvalues = np.minimum(combine_pvalues_simes(log_pvalues_by_target), 0)

        first_score = target_scores[0]
        uses_totals = first_score.is_constant_within_subjects & (first_score.traces[0] > 0)
        if self._totals_test and uses_totals.any():
            totals_form = self._totals_test.form_builder.compute_form(form.block, form.kernel)
            totals_log_pvalues = self._totals_test.compute_log_pvalues(totals_form)
            log_pvalues = np.where(uses_totals, totals_log_pvalues, log_pvalues)
        return log_pvalues


def _compute_model_log_pvalues(traces: Floats, statistic: Floats) -> Floats:
    return GammaNormalDistribution.from_eigenvalue_power_sums(*traces).compute_log_sf(statistic)


def _compute_sign_flip_log_pvalues(contributions: Floats) -> Floats:
    return compute_rademacher_log_pvalues(contributions)[0]


def _skip_sign_flips(contributions: Floats) -> Floats:
    return np.full(len(contributions), -np.inf)
