"""Applying a cut-off to all pairs: prefilter them, score the candidates, and select among those."""

from dataclasses import dataclass

import numpy as np

from mdcscreen.engine.each.mapping import ResponseMapper
from mdcscreen.engine.each.prefilter import prefilter_pairs
from mdcscreen.engine.each.ranking import demote_lower_columns
from mdcscreen.engine.each.responses import ResponseSet
from mdcscreen.engine.each.scoring import score_pairs
from mdcscreen.engine.pairs.block_filter import PrefilterOutput, subtract_tolerance
from mdcscreen.engine.pairs.chi_squares import CHI_SQUARE_GRID
from mdcscreen.engine.pairs.cutoffs import PairSelection, PairTests, select_by_pvalues
from mdcscreen.engine.pairs.pair_list import (
    PairList,
    compute_ranks_within_responses,
    group_by_response,
)
from mdcscreen.methods.scorers.column_scores import CONSTANT
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.stats.cutoffs import PValueRule, Threshold, TopK

# The constants below change only time and memory, never the selection. They are heuristics.
# Under a count k, each response retains k (1 + ratio) + `SPARE_COUNT` candidates, which makes a
# second pass rare. Bounds are loose with covariates, and otherwise exact up to rounding.
SPARE_RATIO_WITH_COVARIATES = 7
SPARE_RATIO_WITHOUT_COVARIATES = 1 / 16
SPARE_COUNT = 4


def select_pairs(responses: ResponseSet, mapper: ResponseMapper) -> PairSelection:
    """Return the pairs that the cut-off in `responses.settings` selects."""
    row_count, column_count = responses.inputs.data.shape
    cutoff = responses.settings.get_cutoff(row_count)
    if isinstance(cutoff, PValueRule):
        pairs, states = select_by_pvalues(_ResponsePairTests(responses, mapper), cutoff)
    elif isinstance(cutoff, TopK):
        pairs, states = _select_top_pairs(responses, mapper, min(cutoff.count, column_count))
    else:
        assert isinstance(cutoff, Threshold)
        pairs, states = _select_by_threshold(responses, mapper, cutoff.t)
    pairs = pairs.sort_by_rank()
    if isinstance(cutoff, TopK):
        pairs = pairs.take(compute_ranks_within_responses(pairs.response_indices) <= cutoff.count)
    return PairSelection(pairs, _count_tests(responses, states), states)


@dataclass(frozen=True)
class _ResponsePairTests(PairTests):
    responses: ResponseSet
    mapper: ResponseMapper

    has_loose_bounds = True

    @property
    def pair_count(self) -> int:
        return len(self.responses) * self.responses.inputs.data.shape[1]

    def count_tests(self, column_states: Array) -> int:
        return _count_tests(self.responses, column_states)

    def prefilter(self, threshold: float, use_bounds: bool = True) -> PrefilterOutput:
        candidates, histogram, states = _prefilter_all(self.responses, threshold, 0, use_bounds)
        if self.responses.are_columns:
            is_self_pair = candidates.column_indices == candidates.response_indices
            self_statistics = candidates.ranking_statistics[is_self_pair]
            bin_indices = np.searchsorted(CHI_SQUARE_GRID[1:], self_statistics, "right")
            histogram -= np.bincount(bin_indices, minlength=len(histogram))
        return PrefilterOutput(candidates, histogram, states)

    def test_pairs(self, candidates: PairList, log_max_pvalue: float) -> PairList:
        return score_pairs(self.responses, self.mapper, candidates, log_max_pvalue)


def _prefilter_all(
    responses: ResponseSet, threshold: float, top_count: int = 0, use_bounds: bool = True
) -> PrefilterOutput:
    """Prefilter every response at one threshold. Raise the first error if none can be fitted."""
    thresholds = np.full(len(responses), threshold)
    output = prefilter_pairs(
        responses, np.arange(len(responses)), thresholds, top_count, use_bounds
    )
    if len(responses.fit_errors) == len(responses):
        raise responses.fit_errors[0]
    return output


def _count_tests(responses: ResponseSet, column_states: Array) -> int:
    constant_count = int(np.count_nonzero(column_states == CONSTANT))
    column_count = responses.settings.count_fdr_tests(len(column_states), constant_count)
    screened_count = len(responses) - len(responses.fit_errors)
    return screened_count * (column_count - responses.are_columns)


def _select_by_threshold(
    responses: ResponseSet, mapper: ResponseMapper, min_score: float
) -> tuple[PairList, Array]:
    # A marker with this score has its smallest ranking statistic if it is lower in its class.
    threshold = demote_lower_columns(np.array(max(min_score, 0.0)), np.array(responses.are_classes))
    candidates, _, states = _prefilter_all(responses, float(threshold))
    pairs = score_pairs(responses, mapper, candidates)
    return pairs.take(pairs.scores >= min_score), states


def _select_top_pairs(
    responses: ResponseSet, mapper: ResponseMapper, count: int
) -> tuple[PairList, Array]:
    """Score at least each response's `count` best pairs.

    The pairs with the largest bounds are scored. If a response's `count`-th best score is below the
    bound of a pair that was not retained, a second pass uses that score as its threshold.
    """
    top_count = min(
        count + _count_spare_candidates(responses, count), responses.inputs.data.shape[1]
    )
    candidates, _, states = _prefilter_all(responses, -np.inf, top_count)
    bounded_candidates = candidates.take(candidates.ranking_statistics < np.inf)
    min_bounds = _find_statistics_at_rank(bounded_candidates, top_count, len(responses))
    thresholds = subtract_tolerance(min_bounds)
    candidates = candidates.take(
        candidates.ranking_statistics >= thresholds[candidates.response_indices]
    )
    pairs = score_pairs(responses, mapper, candidates)

    min_statistics = _find_statistics_at_rank(pairs, count, len(responses))
    # Half of the tolerance covers rounding in the bounds, and half rounding in the scores.
    unresolved_indices = np.flatnonzero(min_statistics < (thresholds + min_bounds) / 2)
    if len(unresolved_indices):
        candidates = prefilter_pairs(responses, unresolved_indices, min_statistics).candidates
        resolved_pairs = pairs.take(~np.isin(pairs.response_indices, unresolved_indices))
        pairs = PairList.concatenate([resolved_pairs, score_pairs(responses, mapper, candidates)])
    return pairs, states


def _count_spare_candidates(responses: ResponseSet, count: int) -> int:
    if responses.are_classes:  # whose statistics are exact
        return 0
    if responses.inputs.covariates:
        return count * SPARE_RATIO_WITH_COVARIATES + SPARE_COUNT
    return int(count * SPARE_RATIO_WITHOUT_COVARIATES) + SPARE_COUNT


def _find_statistics_at_rank(pairs: PairList, rank: int, response_count: int) -> Floats:
    """Return each response's `rank`-th largest ranking statistic, or -inf if it has fewer pairs."""
    statistics = np.full(response_count, -np.inf)
    for response_index, pair_indices in group_by_response(pairs.response_indices).items():
        if len(pair_indices) >= rank:
            statistics[response_index] = np.partition(
                pairs.ranking_statistics[pair_indices], -rank
            )[-rank]
    return statistics
