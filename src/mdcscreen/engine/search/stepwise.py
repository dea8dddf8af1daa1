"""Posterior inclusion odds, and the stepwise selection that they drive.

A column's log odds are its log evidence plus its log prior odds. With p columns and m members, the
prior odds sum to m + 1. Each column's share is proportional to p^r², where r is its largest
correlation with a member, and its prior odds are capped at 1.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from mdcscreen.engine.search.evidence import compute_logsumexp
from mdcscreen.engine.search.model import AdditiveModel
from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.methods.aspects import DISPERSION
from mdcscreen.numerics.arrays import Array, Floats, Indices

# The constants below are heuristics.
# Columns enter at odds of 1 to 4. Weak effects then unmask each other, at the cost of some noise.
MIN_ENTRY_LOG_ODDS = np.log(1 / 4)
# Above these log odds inclusion is certain, and columns are ranked by their marginal evidence.
DECISIVE_LOG_ODDS = 10
# The most columns that `try_joint_addition` adds. Each costs a refit.
MAX_JOINT_ADDITIONS = 5


class ColumnEvidence(NamedTuple):
    """What a model says about each column."""

    log_evidence: Floats  # summed over aspects and bases
    is_dispersion: Array  # whether dispersion is the aspect with the most evidence
    max_r_squared: Floats  # with a member other than itself
    is_nonmember: Array  # whether it is neither a member nor a duplicate of one


class _PossibleSteps(NamedTuple):
    """Gains are log odds in excess of `MIN_ENTRY_LOG_ODDS`."""

    addition_gains: Floats  # by column of the pool
    retention_gains: Floats  # by member
    duplicated_members: Indices  # the member that each column equals, or -1
    log_evidence: Floats  # [aspect, basis, column]


class StepwiseSelector:
    """Adds and removes members of `model`, out of `column_count` columns."""

    def __init__(self, model: AdditiveModel, column_count: int) -> None:
        self.model = model
        self.column_count = column_count

    def evaluate_columns(self, columns: CandidateColumns) -> ColumnEvidence:
        """Evaluate members and their duplicates given the other members, and the rest given all."""
        model = self.model
        aspect_evidence = compute_logsumexp(model.compute_log_evidence(columns).swapaxes(0, 1))
        max_r_squared, duplicated_members = self._correlate_with_members(columns)
        is_member = duplicated_members >= 0
        member_indices = duplicated_members[is_member]
        aspect_evidence[:, is_member] = model.member_log_evidence[:, member_indices]
        max_r_squared[is_member] = model.correlations.correlate_members()[member_indices]
        is_dispersion = aspect_evidence.argmax(axis=0) == DISPERSION
        log_evidence = compute_logsumexp(aspect_evidence)
        return ColumnEvidence(log_evidence, is_dispersion, max_r_squared, ~is_member)

    def compute_log_odds(self, evidence: ColumnEvidence) -> Floats:
        """Return the posterior log odds, given the evidence of all `column_count` columns."""
        nonmember_r_squared = evidence.max_r_squared * evidence.is_nonmember
        log_prior_odds = self._compute_log_prior_odds(evidence.max_r_squared, nonmember_r_squared)
        return evidence.log_evidence + log_prior_odds

    def run_steps(
        self, pool_indices: Indices, pool: CandidateColumns, min_gain: float, max_steps: int
    ) -> bool:
        """Take the best addition or removal until none has a gain. Return whether any was taken.

        Parameters
        ----------
        pool_indices
            The index in X of each column of `pool`.
        min_gain
            The gain in log odds that the first step must exceed.
        """
        model = self.model
        was_removed = np.full(len(pool_indices), False)
        for step_index in range(max_steps):
            steps = self._evaluate_steps(pool)
            gains = np.where(was_removed, 0, steps.addition_gains)
            best_position = _find_best_position(gains, pool_indices)
            addition_gain = gains[best_position]
            removal_gain = -steps.retention_gains.min(initial=np.inf)
            if model.is_full():  # a member is then removed only to make room for a stronger column
                removal_gain += max(addition_gain, 0)
                addition_gain = 0
            if max(addition_gain, removal_gain) <= (0 if step_index else min_gain):
                return step_index > 0
            if removal_gain > addition_gain:
                weakest_member = int(steps.retention_gains.argmin())
                was_removed |= steps.duplicated_members == weakest_member
                model.remove_member(weakest_member)
            else:
                self._add_column(pool_indices, pool, best_position, steps)
        return True

    def try_joint_addition(self, pool_indices: Indices, pool: CandidateColumns) -> bool:
        """Add the best few columns if their total gain is positive. Return whether it was.

        Under kinship, effects that are not yet in the model count as random and mask each other.
        """
        original_model = deepcopy(self.model)
        total_gain = 0.0
        for _ in range(MAX_JOINT_ADDITIONS):
            steps = self._evaluate_steps(pool)
            is_nonmember = steps.duplicated_members < 0
            if self.model.is_full() or not is_nonmember.any():
                break
            gains = np.where(is_nonmember, steps.addition_gains, -np.inf)
            best_position = _find_best_position(gains, pool_indices)
            self._add_column(pool_indices, pool, best_position, steps)
            total_gain += gains[best_position]
            if total_gain > 0:
                return True
        self.model = original_model
        return False

    def _add_column(
        self, pool_indices: Indices, pool: CandidateColumns, position: int, steps: _PossibleSteps
    ) -> None:
        """Add the column at `position` as a member, or extend the member that it duplicates."""
        log_evidence = steps.log_evidence[..., position]
        if steps.duplicated_members[position] < 0:
            self.model.add_member(int(pool_indices[position]), pool, position, log_evidence)
        else:
            self.model.extend_member(steps.duplicated_members[position], log_evidence)

    def _evaluate_steps(self, pool: CandidateColumns) -> _PossibleSteps:
        model = self.model
        max_r_squared, duplicated_members = self._correlate_with_members(pool)
        is_nonmember = duplicated_members < 0
        nonmember_r_squared = max_r_squared * is_nonmember
        member_r_squared = model.correlations.correlate_members()
        member_log_odds = compute_logsumexp(model.member_log_evidence)
        member_log_odds += self._compute_log_prior_odds(member_r_squared, nonmember_r_squared)
        log_evidence = model.compute_log_evidence(pool)
        log_odds = compute_logsumexp(compute_logsumexp(log_evidence))
        log_odds += self._compute_log_prior_odds(max_r_squared, nonmember_r_squared)
        # A further basis of a member needs only positive evidence. Those that it has get none.
        for position in np.flatnonzero(~is_nonmember):
            member = model.members[duplicated_members[position]]
            for aspect, basis_indices in member.basis_indices.items():
                log_evidence[aspect, basis_indices, position] = -1
        extension_gains = log_evidence.max(axis=(0, 1))
        addition_gains = np.where(is_nonmember, log_odds - MIN_ENTRY_LOG_ODDS, extension_gains)
        retention_gains = member_log_odds - MIN_ENTRY_LOG_ODDS
        return _PossibleSteps(addition_gains, retention_gains, duplicated_members, log_evidence)

    def _correlate_with_members(self, columns: CandidateColumns) -> tuple[Floats, Indices]:
        r_squared, duplicated_members = self.model.correlations.correlate_columns(columns)
        return r_squared.max(axis=0, initial=0), duplicated_members

    def _compute_log_prior_odds(self, r_squared: Floats, sample_r_squared: Floats) -> Floats:
        """Normalize over `sample_r_squared`, with its median for the columns not in that sample."""
        p = self.column_count
        unsampled_weight = (p - len(sample_r_squared)) * p ** np.median(sample_r_squared)
        total_weight = np.sum(p**sample_r_squared) + unsampled_weight
        prior_odds = (len(self.model.members) + 1) * p**r_squared / total_weight
        return np.asarray(np.log(np.minimum(prior_odds, 1)))


def _find_best_position(gains: Floats, pool_indices: Indices) -> int:
    """Return the position of the largest gain. Ties within rounding go to the first column of X."""
    is_best = np.isclose(gains, gains.max(), rtol=1e-9, atol=0)
    return int(np.where(is_best, pool_indices, pool_indices.max() + 1).argmin())
