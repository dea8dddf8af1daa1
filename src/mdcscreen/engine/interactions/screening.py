"""The entry point of the package: select interactions, and estimate their effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from mdcscreen.data.limits import INTERACTION_TERMS
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions.candidates import PairMapper
from mdcscreen.engine.interactions.null_model import (
    InteractionNullModel,
    add_covariate_products,
    add_strong_main_effects,
)
from mdcscreen.engine.interactions.prefilter import InteractionPrefilter
from mdcscreen.engine.interactions.variables import PairedVariables
from mdcscreen.engine.pairs.block_filter import PrefilterOutput
from mdcscreen.engine.pairs.chi_squares import compute_chi_square_threshold
from mdcscreen.engine.pairs.cutoffs import PairSelection, PairTests, select_by_pvalues
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.methods.interactions.first_stage import FirstStage
from mdcscreen.methods.interactions.second_stage import PairEffects, SecondStage
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.stats.cutoffs import CutoffRule, PValueRule, Threshold, TopK
from mdcscreen.stats.null_model.fitted import FittedNullModel

# Under a count k, the candidates are the pairs that max(k × ratio, minimum) null pairs would be.
# The selection is exact unless the second stage raises the k-th p-value above all of theirs.
CANDIDATE_RATIO = 64
MIN_CANDIDATE_COUNT = 20_000
# The first round of second-stage tests has at least this many pairs, to occupy several threads.
_MIN_ROUND_SIZE = 256


class ScreenedInteractions(NamedTuple):
    """Everything from which the result is built."""

    variables: PairedVariables
    settings: Settings
    null_model: InteractionNullModel
    selection: PairSelection
    effects: PairEffects


@dataclass(frozen=True)
class _InteractionTests(PairTests):
    pair_prefilter: InteractionPrefilter
    second_stage: SecondStage
    mapper: PairMapper

    @property
    def pair_count(self) -> int:
        return self.mapper.variables.pair_count

    def count_tests(self, column_states: Array) -> int:
        return self.pair_count

    def prefilter(self, threshold: float, use_bounds: bool = True) -> PrefilterOutput:
        return self.pair_prefilter.filter_pairs(threshold)

    def test_pairs(self, candidates: PairList, log_max_pvalue: float = 0) -> PairList:
        (log_pvalues,) = self.mapper.map_pairs(
            self.second_stage.compute_log_pvalues, candidates, 1, "Testing pairs"
        )
        log_pvalues = np.maximum(log_pvalues, _compute_log_pvalue_bounds(candidates))
        return candidates._replace(scores=np.abs(log_pvalues) / np.log(10), log_pvalues=log_pvalues)


def screen_pairs(
    variables: PairedVariables, null_model: FittedNullModel, settings: Settings, executor: Executor
) -> ScreenedInteractions:
    """Screen the pairs of `variables`. `null_model` is the fit on the covariates and any `by`."""
    inputs = variables.inputs
    if variables.by:
        extended = add_covariate_products(inputs, null_model, settings)
    else:
        extended = add_strong_main_effects(inputs, null_model, settings, executor)
    term_count = extended.model.basis.rank if extended.model.basis else 1
    INTERACTION_TERMS.check(term_count, "the model of `covariates`")
    is_straight = settings.method == "sis"
    first_stage = FirstStage(extended.model, is_straight, has_products=bool(variables.by))
    second_stage = SecondStage(extended.model, is_straight)
    mapper = PairMapper(variables, term_count, executor)
    prefilter = InteractionPrefilter(variables, first_stage, executor)
    tests = _InteractionTests(prefilter, second_stage, mapper)
    pairs, states = _select_pairs(tests, settings.get_cutoff(inputs.data.shape[0]))
    fields = mapper.map_pairs(
        second_stage.estimate_effects, pairs, len(PairEffects._fields), "Fitting"
    )
    selection = PairSelection(pairs, variables.pair_count, states)
    return ScreenedInteractions(variables, settings, extended, selection, PairEffects(*fields))


def _select_pairs(tests: _InteractionTests, cutoff: CutoffRule) -> tuple[PairList, Array]:
    """Return the selected pairs, best first, and the columns' states."""
    if isinstance(cutoff, PValueRule):
        pairs, states = select_by_pvalues(tests, cutoff)
    elif isinstance(cutoff, TopK):
        pairs, states = _select_top_pairs(tests, cutoff.count)
    else:
        assert isinstance(cutoff, Threshold)
        max_pvalue = 10.0 ** -np.clip(cutoff.t, 0, 300)
        candidates, _, states = tests.prefilter(compute_chi_square_threshold(max_pvalue))
        pairs = tests.test_pairs(candidates)
        pairs = pairs.take(pairs.scores >= cutoff.t)
    return _sort_by_score(pairs), states


def _select_top_pairs(tests: _InteractionTests, count: int) -> tuple[PairList, Array]:
    """Test the candidates in the order of their bounds, until none can be among the best."""
    max_pvalue = max(CANDIDATE_RATIO * count, MIN_CANDIDATE_COUNT) / tests.pair_count
    while True:
        candidates, _, states = tests.prefilter(compute_chi_square_threshold(min(max_pvalue, 1)))
        if len(candidates.column_indices) >= count or max_pvalue >= 1:
            break
        max_pvalue *= CANDIDATE_RATIO
    candidates = candidates.take(np.argsort(-candidates.ranking_statistics, kind="stable"))
    bounds = _compute_log_pvalue_bounds(candidates)
    stop = max(count, _MIN_ROUND_SIZE)
    best = tests.test_pairs(candidates.take(slice(stop)))
    while True:
        best = _sort_by_score(best).take(slice(count))
        start = stop
        max_log_pvalue = best.log_pvalues.max(initial=-np.inf)
        stop = min(2 * start, int(np.searchsorted(bounds, max_log_pvalue)))
        if stop <= start:
            return best, states
        best = PairList.concatenate([best, tests.test_pairs(candidates.take(slice(start, stop)))])


def _compute_log_pvalue_bounds(candidates: PairList) -> Floats:
    """Convert the first stage's equivalent chi-squares to its log p-values."""
    return np.asarray(np.log(2) + log_ndtr(-np.sqrt(candidates.ranking_statistics)))


def _sort_by_score(pairs: PairList) -> PairList:
    return pairs.take(np.lexsort((pairs.response_indices, pairs.column_indices, -pairs.scores)))
