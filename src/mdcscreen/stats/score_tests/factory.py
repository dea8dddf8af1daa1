"""The score test for each covariance."""

from collections.abc import Callable, Mapping
from typing import Any

from mdcscreen.stats.null_model.fitted import Covariance, FittedNullModel
from mdcscreen.stats.null_model.independent import IndependentCovariance
from mdcscreen.stats.null_model.kinship import KinshipCovariance
from mdcscreen.stats.null_model.subjects import ClusterMeansCovariance, RandomInterceptCovariance
from mdcscreen.stats.score_tests.base import ScoreTest
from mdcscreen.stats.score_tests.cluster_means import ClusterMeansTest
from mdcscreen.stats.score_tests.cluster_score import ClusterScoreTest
from mdcscreen.stats.score_tests.forms import create_independent_builder
from mdcscreen.stats.score_tests.mixed_model import MixedModelFormBuilder
from mdcscreen.stats.score_tests.two_stage import TwoStageScoreTest
from mdcscreen.stats.score_tests.wild_bootstrap import WildBootstrapTest


def create_score_test(
    null_model: FittedNullModel,
    hypothesis: str | None,
    log_pvalue_refinement_threshold: float = 0.0,
) -> ScoreTest:
    """Create the score test for the covariance of `null_model`.

    Parameters
    ----------
    null_model
        The model to test columns against.
    hypothesis
        "independence", "mean", or None if only scores and effects are needed.
    log_pvalue_refinement_threshold
        Columns with a larger first-stage log p-value need no refinement.
    """
    covariance = null_model.covariance
    create_test = _TEST_FACTORIES[type(covariance)]
    return create_test(null_model, covariance, hypothesis, log_pvalue_refinement_threshold)


def _create_independent_test(
    null_model: FittedNullModel, _: IndependentCovariance, hypothesis: str | None, threshold: float
) -> ScoreTest:
    if hypothesis == "mean":
        return WildBootstrapTest(null_model, threshold)
    return TwoStageScoreTest(create_independent_builder(null_model), threshold)


def _create_cluster_means_test(
    _: FittedNullModel, covariance: ClusterMeansCovariance, hypothesis: str | None, __: float
) -> ScoreTest:
    # A test with one row per subject is cheap, so it refines all of its candidates.
    subject_test = create_score_test(covariance.subject_model, hypothesis)
    return ClusterMeansTest(covariance.subjects, subject_test)


def _create_random_intercept_test(
    null_model: FittedNullModel,
    covariance: RandomInterceptCovariance,
    hypothesis: str | None,
    _: float,
) -> ScoreTest:
    return ClusterScoreTest(null_model, covariance, flips_signs=hypothesis is not None)


def _create_kinship_test(
    null_model: FittedNullModel,
    covariance: KinshipCovariance,
    hypothesis: str | None,
    threshold: float,
) -> ScoreTest:
    if not covariance.target_fits:
        return create_score_test(covariance.independent_model, hypothesis, threshold)
    return TwoStageScoreTest(MixedModelFormBuilder(null_model, covariance.target_fits), threshold)


_TEST_FACTORIES: Mapping[
    type[Covariance], Callable[[FittedNullModel, Any, str | None, float], ScoreTest]
] = {
    IndependentCovariance: _create_independent_test,
    ClusterMeansCovariance: _create_cluster_means_test,
    RandomInterceptCovariance: _create_random_intercept_test,
    KinshipCovariance: _create_kinship_test,
}
