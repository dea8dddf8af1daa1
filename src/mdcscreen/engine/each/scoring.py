"""The final scores and p-values of candidate pairs, from the single pass that `screen` runs."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.engine.each.mapping import ResponseMapper
from mdcscreen.engine.each.markers import score_class_pairs
from mdcscreen.engine.each.ranking import demote_lower_columns, find_lower_columns
from mdcscreen.engine.each.responses import FittedResponse, ResponseSet
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.engine.single_pass import run_single_pass
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores
from mdcscreen.methods.scorers.missingness import MissingnessTest
from mdcscreen.numerics.arrays import Array
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS
from mdcscreen.stats.cutoffs import PValueRule

# Threads are spread over responses, so each response's pass is serial.
SERIAL_EXECUTOR = Executor(1, progress=False)


def score_pairs(
    responses: ResponseSet,
    mapper: ResponseMapper,
    candidates: PairList,
    log_pvalue_refinement_threshold: float = 0,
) -> PairList:
    """Score `candidates`, and drop pairs whose column is constant or is the response itself.

    `log_pvalue_refinement_threshold` is as in `Settings`.
    """
    threshold = log_pvalue_refinement_threshold
    if responses.class_scorer is None:
        return _score_by_response(responses, mapper, candidates, threshold)
    pairs, remaining = score_class_pairs(responses.class_scorer, mapper, candidates, threshold)
    return PairList.concatenate(
        [pairs, _score_by_response(responses, mapper, remaining, threshold)]
    )


def _score_by_response(
    responses: ResponseSet,
    mapper: ResponseMapper,
    candidates: PairList,
    log_pvalue_refinement_threshold: float,
) -> PairList:
    settings = replace(
        responses.settings,
        log_pvalue_refinement_threshold=log_pvalue_refinement_threshold,
        tests_slopes=False,
    )

    def score_response(response: FittedResponse, columns: Dataset) -> ColumnScores:
        # The null model holds every variable, so the pass reads only `data` from these inputs.
        inputs = replace(responses.inputs, data=columns)
        null_model = response.null_model
        missingness_test = MissingnessTest(null_model, settings.null) if settings.null else None
        column_scores = run_single_pass(
            inputs, null_model, settings, SERIAL_EXECUTOR, missingness_test
        )
        # The effects would hold memory until the whole batch has been scored.
        return column_scores._replace(linear_effects=None)

    if responses.are_columns:
        candidates = candidates.take(candidates.column_indices != candidates.response_indices)
    pair_count = len(candidates.column_indices)
    pairs = candidates._replace(
        scores=np.empty(pair_count),
        log_pvalues=np.zeros(pair_count),
        missingness_log_pvalues=np.full(pair_count, np.nan),
    )
    is_constant = np.empty(pair_count, bool)
    outputs = mapper.map_responses(score_response, candidates, "Testing pairs")
    for pair_indices, column_scores in outputs:
        pairs.scores[pair_indices] = column_scores.scores
        is_constant[pair_indices] = column_scores.states == CONSTANT
        if column_scores.log_pvalues is not None:
            pairs.log_pvalues[pair_indices] = column_scores.log_pvalues
        if column_scores.missingness_log_pvalues is not None:
            pairs.missingness_log_pvalues[pair_indices] = column_scores.missingness_log_pvalues
    statistics = pairs.scores
    if responses.are_classes:
        statistics = demote_lower_columns(statistics, _find_lower_pairs(responses, mapper, pairs))
    return pairs._replace(ranking_statistics=statistics).take(~is_constant)


def _find_lower_pairs(
    responses: ResponseSet, mapper: ResponseMapper, candidates: PairList
) -> Array:
    """Return a mask of the prefilter's `candidates` whose column is lower in its class."""
    if not isinstance(responses.settings.keep, PValueRule):  # whose ranking statistic has no sign
        return candidates.ranking_statistics < 0
    is_lower = np.empty(len(candidates.column_indices), bool)
    for pair_indices, mask in mapper.map_responses(_find_lower_markers, candidates, "Ranking"):
        is_lower[pair_indices] = mask
    return is_lower


def _find_lower_markers(response: FittedResponse, columns: Dataset) -> Array:
    """Return a mask of the numeric columns that are lower in the class that `response` marks."""
    find_in_block = partial(find_lower_columns, targets=response.null_model.targets.T[:1].copy())
    is_lower = np.empty(columns.shape[1], bool)
    for column_indices, mask in SERIAL_EXECUTOR.map_blocks(
        find_in_block, columns.source, COMPACT_BLOCKS
    ):
        is_lower[column_indices] = mask[:, 0]
    is_lower[columns.categorical_column_indices] = False
    return is_lower
