"""Credible sets from the steps of a Gibbs sampler over the components of a sparse model.

As in SuSiE (Wang et al. 2020), a component is empty or holds one column, and a credible set is a
few correlated columns of which at least one is in the model with a high posterior probability.

A step gives the probability α_j that its component holds column j, given the columns O of the other
components. No column is in two components, so the inclusion probability of j is the mean over
sweeps of Σ α_j over components. A set S meets the model with probability 1 if it meets O, and α(S)
otherwise. Components may exchange columns, so this is averaged over one step of each sweep: that
with the largest α for the set's lead column.

If each set has a probability of at least 1 - q, the posterior expected fraction of sets that miss
the model is at most q.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.ranks import sort_by_score

# The smallest absolute correlation between two columns of a set, as in Wang et al. (2020).
MIN_SET_CORRELATION = 0.5
# A set grows until its error probability is this fraction of q, if enough columns are correlated.
# A heuristic: it trades larger sets for a margin against errors in the model.
TARGET_ERROR_FRACTION = 0.5
# The component of the lead column must itself be in the set with at least this probability.
MIN_COMPONENT_PROBABILITY = 0.5
# Heuristic: a column below this probability is not worth adding to a set.
MIN_COLUMN_PROBABILITY = 1e-4
# Columns whose probabilities agree to this relative tolerance, such as duplicates, are not split.
TIE_TOLERANCE = 1e-6


class CredibleSet(NamedTuple):
    """Columns, most probable first, and the probability that at least one is in the model."""

    column_indices: Indices
    probability: float


class SamplerSteps(NamedTuple):
    """The steps of a sampler. Both arrays are [sweep, component, column]."""

    probabilities: Floats  # α
    is_in_other_component: Array  # O

    def compute_inclusion_probabilities(self) -> Floats:
        """Compute each column's posterior probability of being in the model."""
        return np.minimum(self.probabilities.sum(axis=1).mean(axis=0), 1)


def find_credible_sets(
    steps: SamplerSteps, compute_r_squared: Callable[[int], Floats], q: float
) -> list[CredibleSet]:
    """Find disjoint sets that each meet the model with a probability of at least 1 - `q`.

    `compute_r_squared` takes a column's index, and returns its r² with every column.
    """
    inclusion_probabilities = steps.compute_inclusion_probabilities()
    lead_indices = np.unique(steps.probabilities.argmax(axis=2))
    lead_indices = sort_by_score(lead_indices, inclusion_probabilities)
    is_available = np.full(len(inclusion_probabilities), True)
    credible_sets = []
    for lead_index in lead_indices.tolist():
        if not is_available[lead_index]:
            continue
        if credible_set := _grow_set(steps, lead_index, is_available, compute_r_squared, q):
            column_indices = np.sort(credible_set.column_indices)
            column_indices = sort_by_score(column_indices, inclusion_probabilities)
            is_available[column_indices] = False
            credible_sets.append(CredibleSet(column_indices, credible_set.probability))
    return credible_sets


def select_set_columns(credible_sets: Sequence[CredibleSet], scores: Floats) -> Indices:
    """Return the indices of the columns of all `credible_sets`, in descending order of `scores`."""
    is_selected = np.full(len(scores), False)
    for column_indices, _ in credible_sets:
        is_selected[column_indices] = True
    return sort_by_score(np.flatnonzero(is_selected), scores)


def _grow_set(
    steps: SamplerSteps,
    lead_index: int,
    is_available: Array,
    compute_r_squared: Callable[[int], Floats],
    q: float,
) -> CredibleSet | None:
    """Return the set of the column at `lead_index`, or None if its probability is below 1 - `q`."""
    component_indices = steps.probabilities[..., lead_index].argmax(axis=1)
    lead_steps = (np.arange(len(component_indices)), component_indices)
    probabilities = steps.probabilities[lead_steps]  # [sweep, column]
    mean_probabilities = probabilities.mean(axis=0)
    is_candidate = is_available & (mean_probabilities >= MIN_COLUMN_PROBABILITY)
    column_indices = _select_correlated_columns(
        lead_index, is_candidate, mean_probabilities, compute_r_squared
    )
    if not len(column_indices):
        return None

    # These arrays have an entry for each prefix of `column_indices`.
    component_probabilities = probabilities[:, column_indices].cumsum(axis=1)
    meets_others = steps.is_in_other_component[lead_steps][:, column_indices].cumsum(axis=1) > 0
    set_probabilities = np.where(meets_others, 1, component_probabilities).mean(axis=0)
    sorted_probabilities = mean_probabilities[column_indices]
    splits_tie = np.isclose(sorted_probabilities[:-1], sorted_probabilities[1:], TIE_TOLERANCE, 0)
    is_valid = np.append(~splits_tie, True)
    is_valid &= component_probabilities.mean(axis=0) >= MIN_COMPONENT_PROBABILITY
    for error_probability in (TARGET_ERROR_FRACTION * q, q):
        is_credible = is_valid & (set_probabilities >= 1 - error_probability)
        if is_credible.any():
            last_position = is_credible.argmax()
            probability = min(float(set_probabilities[last_position]), 1)
            return CredibleSet(column_indices[: last_position + 1], probability)
    return None


def _select_correlated_columns(
    lead_index: int,
    is_candidate: Array,
    probabilities: Floats,
    compute_r_squared: Callable[[int], Floats],
) -> Indices:
    """Take candidates by descending probability, if correlated with the lead and with all taken."""
    is_candidate = is_candidate & (compute_r_squared(lead_index) >= MIN_SET_CORRELATION**2)
    column_indices = []
    for column_index in sort_by_score(np.flatnonzero(is_candidate), probabilities).tolist():
        if is_candidate[column_index]:
            column_indices.append(column_index)
            is_candidate &= compute_r_squared(column_index) >= MIN_SET_CORRELATION**2
    return np.array(column_indices, np.intp)
