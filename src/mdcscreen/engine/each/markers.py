"""The prefilter's statistics and the final scores of markers, from a `ClassScorer`.

Blocks that it does not support are left to each class's own scorer.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from mdcscreen.data.dataset import find_categorical_indices
from mdcscreen.data.sources.base import Source
from mdcscreen.engine.each.columns import CopiedColumns
from mdcscreen.engine.each.mapping import ResponseMapper
from mdcscreen.engine.each.ranking import ScorerStatistics, demote_lower_columns
from mdcscreen.engine.pairs.chi_squares import to_chi_square
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.methods.scorers.classes import ClassScorer
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS, split_into_blocks
from mdcscreen.stats.cutoffs import PValueRule
from mdcscreen.stats.score_tests.classes import ClassScoreTest


class ClassStatistics:
    """Computes ranking statistics as `ScorerStatistics` does, for the classes `class_indices`."""

    block_format = COMPACT_BLOCKS

    def __init__(self, scorer: ClassScorer, class_indices: Indices) -> None:
        self.scorer = scorer
        self.class_indices = class_indices
        ranks_by_pvalue = isinstance(scorer.settings.keep, PValueRule)
        self.score_test = scorer.create_score_test(-np.inf) if ranks_by_pvalue else None

    @cached_property
    def _separate_statistics(self) -> ScorerStatistics:
        null_models = list(map(self.scorer.fit_null_model, self.class_indices.tolist()))
        return ScorerStatistics(self.scorer.settings, null_models, are_classes=True)

    def __call__(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        if not self.scorer.supports_block(block):
            yield from self._separate_statistics(block)
            return
        scores, is_lower, is_constant, kernel, forms = self.scorer.score_block(block)
        if self.score_test:
            pair_indices = np.indices(scores.shape).reshape(2, -1)
            log_pvalues = self.score_test.test_pairs(block, kernel, forms, *pair_indices)
            statistics = to_chi_square(log_pvalues).reshape(scores.shape)
        else:
            statistics = demote_lower_columns(scores, is_lower)
        statistics[is_constant] = -np.inf
        yield slice(0, None), statistics.take(self.class_indices, axis=1)


def score_class_pairs(
    scorer: ClassScorer, mapper: ResponseMapper, candidates: PairList, refinement_threshold: float
) -> tuple[PairList, PairList]:
    """Score `candidates` as `score_pairs` does. Return the scored pairs, and the remaining ones."""
    candidates = candidates.take(np.argsort(candidates.column_indices, kind="stable"))
    score_test = scorer.create_score_test(refinement_threshold) if scorer.settings.null else None
    fields = np.full((3, len(candidates.column_indices)), np.nan)
    for copy in mapper.iterate_copies(np.unique(candidates.column_indices)):
        source = copy.create_source()
        score_span = partial(_score_span, scorer, score_test, copy, source, candidates, fields)
        executor = mapper.executor
        map_in_threads(
            score_span,
            list(pairwise(source.get_span_boundaries().tolist())),
            n_jobs=executor.n_jobs,
            progress=executor.progress,
            label="Testing pairs",
        )
    statistics, scores, log_pvalues = fields
    is_scored = ~np.isnan(scores)
    missingness_log_pvalues = np.full(len(scores), np.nan)
    pairs = PairList(*candidates[:2], statistics, scores, log_pvalues, missingness_log_pvalues)
    return pairs.take(is_scored), candidates.take(~is_scored)


def _score_span(
    scorer: ClassScorer,
    score_test: ClassScoreTest | None,
    copy: CopiedColumns,
    source: Source,
    candidates: PairList,
    fields: Floats,
    span: tuple[int, int],
) -> None:
    """Write the ranking statistics, scores and log p-values of a span's pairs to `fields`."""
    categorical_indices = find_categorical_indices(copy.levels)
    for positions, block in split_into_blocks(source.read(*span), span[0], COMPACT_BLOCKS):
        column_indices = copy.column_indices[positions]
        pair_indices, block_columns = _find_pairs(candidates.column_indices, column_indices)
        is_numeric = ~np.isin(column_indices, categorical_indices)[block_columns]
        pair_indices = pair_indices[is_numeric]
        if not (len(pair_indices) and scorer.supports_block(block)):
            continue
        pairs = block_columns[is_numeric], candidates.response_indices[pair_indices].astype(np.intp)
        scores, is_lower, _, kernel, forms = scorer.score_block(block)
        fields[0, pair_indices] = demote_lower_columns(scores[pairs], is_lower[pairs])
        fields[1, pair_indices] = scores[pairs]
        fields[2, pair_indices] = (
            score_test.test_pairs(block, kernel, forms, *pairs) if score_test else 0
        )


def _find_pairs(sorted_columns: Indices, column_indices: Indices) -> tuple[Indices, Indices]:
    """Find the entries of `sorted_columns` in `column_indices`, and their positions there."""
    starts = np.searchsorted(sorted_columns, column_indices)
    counts = np.searchsorted(sorted_columns, column_indices, "right") - starts
    positions = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(positions)) + (starts - counts.cumsum() + counts)[positions], positions
