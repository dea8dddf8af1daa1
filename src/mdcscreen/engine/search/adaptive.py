"""The adaptive method: columns ranked by their posterior odds of inclusion in a sparse model."""

from collections.abc import Callable

import numpy as np

from mdcscreen.engine.search.passes import Search
from mdcscreen.engine.search.posterior import Posterior, sample_posterior
from mdcscreen.engine.search.stepwise import DECISIVE_LOG_ODDS, ColumnEvidence
from mdcscreen.methods.base import Screener
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.column_scores import ColumnScores
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.stats.cutoffs import FDR
from mdcscreen.stats.null_model.fitted import FittedNullModel


class Adaptive(Search, Screener):
    """Scores each column by log(1 + odds), with the odds that drive the stepwise search."""

    title = "Adaptive screening"
    summary = (
        "The score is log(1 + odds) that the column belongs in a sparse model of the response's "
        "location and spread, given the other columns in that model."
    )
    details = (
        "The odds were Bayes factors under a g-prior (Zellner 1986) times prior odds, and the "
        "model was found by iterated screening (Fan and Lv 2008) with stepwise selection. This "
        "method is the software's own, and has not been peer reviewed."
    )
    capabilities = frozenset(
        {
            Capability.CLASSES,
            Capability.MULTIPLE_RESPONSES,
            Capability.EVENT,
            Capability.COVARIATES,
            Capability.CATEGORICAL_COLUMNS,
            Capability.ITERATE,
            Capability.CREDIBLE_SETS,
            Capability.SUBJECTS,
            Capability.KINSHIP,
        }
    )
    iterated_title = "{}"
    reference_score = np.log(2), "even odds"

    _marginal: ColumnEvidence | None = None  # from the first pass, when the model has no members
    _conditional: ColumnEvidence  # from the latest pass

    def run(self) -> ColumnScores:
        column_scores = super().run()
        if not isinstance(cutoff := self.settings.keep, FDR):
            return column_scores
        posterior = sample_posterior(self, self._conditional.log_evidence, cutoff.q)
        return self._add_posterior(column_scores, posterior, cutoff.q)

    def score_columns(self) -> ColumnScores:
        states, self._conditional = self.compute_evidence()
        self._marginal = self._marginal or self._conditional
        # The model may be misspecified, so the odds are divided by the root of the marginal rank.
        marginal_ranks = compute_mid_ranks(-self._marginal.log_evidence.astype(np.float32)) + 0.5
        log_odds = self.stepwise.compute_log_odds(self._conditional) - np.log(marginal_ranks) / 2
        is_decisive = log_odds > DECISIVE_LOG_ODDS
        marginal_excess = (
            self._marginal.log_evidence[is_decisive] - self._conditional.log_evidence[is_decisive]
        )
        log_odds[is_decisive] += np.maximum(marginal_excess, 0)
        return ColumnScores(np.logaddexp(0, log_odds), states)

    def finalize_scores(self, first_pass: ColumnScores, last_pass: ColumnScores) -> ColumnScores:
        return last_pass._replace(extra_fields={"reason": self._format_reason})

    def _add_posterior(
        self, column_scores: ColumnScores, posterior: Posterior, q: float
    ) -> ColumnScores:
        """Add the sets, their fields, a remark, and conditional fitters for their columns."""
        credible_sets = posterior.credible_sets
        set_numbers = np.full(len(column_scores.scores), np.nan)
        fitters = dict[int, Callable[[], FittedNullModel]]()
        for set_index, (column_indices, _) in enumerate(credible_sets):
            set_numbers[column_indices] = set_index + 1
            fitter = self.create_conditional_fitter(posterior.replaced_indices[set_index])
            fitters |= dict.fromkeys(column_indices.tolist(), fitter)
        posterior_fields = {
            "credible_set": set_numbers.item,
            "inclusion_probability": posterior.inclusion_probabilities.item,
        }
        remark = (
            f"Credible sets: {len(credible_sets) or 'none'} with a probability of at least "
            f"{1 - q:g} of containing a column that belongs in the model "
            f"(seed {self.settings.seed})"
        )
        return column_scores._replace(
            credible_sets=credible_sets,
            extra_fields={**column_scores.extra_fields, **posterior_fields},
            remarks=(*column_scores.remarks, remark),
            conditional_fitters={**fitters, **column_scores.conditional_fitters},
        )

    def _format_reason(self, column_index: int) -> str:
        """Name the aspect that the column affects, and whether that shows only given others."""
        assert self._marginal
        marginal_evidence = self._marginal.log_evidence[column_index]
        conditional_evidence = self._conditional.log_evidence[column_index]
        stronger = self._conditional if conditional_evidence > marginal_evidence else self._marginal
        aspect = "spread" if stronger.is_dispersion[column_index] else "location"
        log_column_count = np.log(self.stepwise.column_count)
        needs_others = marginal_evidence < min(conditional_evidence, log_column_count)
        return f"{aspect}, {'given others' if needs_others else 'alone'}"
