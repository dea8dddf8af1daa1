"""`iterate`: a method's scores, with the columns that the search selected as covariates."""

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.search.model import ModelMember
from mdcscreen.engine.search.passes import Search
from mdcscreen.engine.search.stepwise import DECISIVE_LOG_ODDS
from mdcscreen.engine.single_pass import run_single_pass
from mdcscreen.methods.aspects import DISPERSION
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.column_scores import ColumnScores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.stats.null_model.fitted import FittedNullModel

# A response is an outlier beyond this many standard deviations, estimated from quantiles.
OUTLIER_Z_SCORE = 8
# Each member exceeds the next by at least this fraction of the top score, so that none are tied.
MIN_SCORE_INCREMENT = 1e-6


def run_search(
    inputs: Inputs, null_model: FittedNullModel, settings: Settings, executor: Executor
) -> ColumnScores:
    """Score every column by a multi-pass method, or by iterating a single-pass one."""
    search_class = settings.screener if issubclass(settings.screener, Search) else Iteration
    return search_class(inputs, null_model, settings, executor).run()


class Iteration(Search):
    """Ranks the members first, and the other columns by their scores given the members."""

    def get_reported_members(self) -> list[ModelMember]:
        """Return members by descending evidence. Scores of the mean omit dispersion-only ones."""
        members = self.get_members_by_evidence()
        if Capability.MEAN_NULL in self.settings.screener.capabilities and not self.settings.tau:
            return [member for member in members if set(member.terms) != {DISPERSION}]
        return members

    def score_columns(self) -> ColumnScores:
        members = self.get_reported_members()
        null_model = self.fit_given_members(members)
        column_scores = run_single_pass(self.inputs, null_model, self.settings, self.executor)
        column_scores.scores[[member.column_index for member in members]] = np.inf
        return column_scores

    def compute_candidate_scores(self, column_scores: ColumnScores) -> Floats:
        """Where the method may miss a column, give half of the pool to the model's own evidence.

        Outliers dominate most methods' scores, and among strongly correlated columns only the
        linear evidence is precise enough.
        """
        if not (self.latent_factors.size or self._has_outliers()):
            return column_scores.scores
        _, evidence = self.compute_evidence(with_ranks=False)
        method_ranks = compute_mid_ranks(column_scores.scores.astype(np.float32))
        model_ranks = compute_mid_ranks(evidence.log_evidence.astype(np.float32))
        return np.maximum(method_ranks, model_ranks)

    def finalize_scores(self, first_pass: ColumnScores, last_pass: ColumnScores) -> ColumnScores:
        """Give each member its marginal score plus the score of the column ranked just below it.

        Scores that are conditional on different columns are not comparable.
        """
        model = self.stepwise.model
        reported_members = self.get_reported_members()
        log_odds = model.member_log_evidence.max(axis=0) - np.log(self.stepwise.column_count)
        if not self._has_outliers():  # decisive members are then ordered by their marginal scores
            log_odds = np.minimum(log_odds, DECISIVE_LOG_ODDS)
        sort_keys = {
            member.column_index: (member_log_odds, first_pass.scores[member.column_index])
            for member, member_log_odds in zip(model.members, log_odds, strict=True)
            if member in reported_members
        }
        ascending_indices = sorted(sort_keys, key=sort_keys.__getitem__)
        max_other_score = np.delete(last_pass.scores, ascending_indices).max(initial=0)
        min_increment = MIN_SCORE_INCREMENT * first_pass.scores.max()
        increments = np.maximum(first_pass.scores[ascending_indices], min_increment)
        last_pass.scores[ascending_indices] = max_other_score + np.cumsum(increments)
        return last_pass

    def _has_outliers(self) -> bool:
        response = self.null_model.response
        low, high = np.quantile(response.observed, [0.16, 0.84], axis=0)  # ±σ if y is normal
        deviations = np.abs(response.observed - (low + high) / 2)
        is_outlier = deviations > OUTLIER_Z_SCORE * (high - low) / 2
        return response.kind == "numbers" and bool(is_outlier.any())
