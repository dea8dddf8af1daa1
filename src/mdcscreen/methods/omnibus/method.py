"""The omnibus test as a screening method."""

from collections.abc import Sequence

from mdcscreen.methods.base import SinglePassScreener
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.base import Scorer
from mdcscreen.methods.settings import Settings
from mdcscreen.stats.null_model.fitted import FittedNullModel


class Omnibus(SinglePassScreener):
    title = "Omnibus test"
    summary = (
        "The score is -log10 of a p-value that combines tests for linear, curved and local "
        "effects on the response's location and variance."
    )
    details = (
        "The tests were joined by the Cauchy combination (Liu and Xie 2020); all but the linear "
        "one took large p-values from normal theory. The choice of tests is the software's own."
    )
    capabilities = frozenset(
        {
            Capability.CLASSES,
            Capability.MULTIPLE_RESPONSES,
            Capability.EVENT,
            Capability.COVARIATES,
            Capability.CATEGORICAL_COLUMNS,
            Capability.PVALUES,
            Capability.ADJUSTED_PVALUES,
            Capability.SUBJECTS,
            Capability.KINSHIP,
        }
    )
    score_is_log_pvalue = True

    @classmethod
    def create_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> Scorer:
        from mdcscreen.methods.omnibus.scorer import OmnibusScorer

        return OmnibusScorer(null_model)
