"""The passes over X that retain the pairs of a response and a column that may be selected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, compress
from typing import NamedTuple

import numpy as np

from mdcscreen.engine.each.bounds import StatisticBounds, select_boundable_models
from mdcscreen.engine.each.markers import ClassStatistics
from mdcscreen.engine.each.ranking import ScorerStatistics
from mdcscreen.engine.each.responses import FittedResponse, ResponseSet
from mdcscreen.engine.pairs.block_filter import BlockFilter, PrefilterOutput, subtract_tolerance
from mdcscreen.engine.pairs.chi_squares import CHI_SQUARE_GRID
from mdcscreen.engine.pairs.cutoffs import MAX_RETAINED_FRACTION
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.methods.scorers.column_scores import COMPLETE, INFINITE
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.stats.cutoffs import FDR

# A block's bounds are replaced by the scorer's statistics if they retain more than
# `MAX_RETAINED_FRACTION` of its pairs, and at that rate more than this many pairs in all. This
# heuristic trades time for the candidates' memory.
MAX_RETAINED_PAIRS = 2**23
# Scorers can take many times the memory of their null models, so a pass that uses them holds
# null models of only this many bytes, but at least this many responses.
MAX_SCORER_PASS_BYTES = 2**24
MIN_SCORER_PASS_RESPONSES = 16

type _Statistics = ScorerStatistics | StatisticBounds | ClassStatistics


class _Pass(NamedTuple):
    """Responses that share their rows, and what computes their statistics. None means all."""

    response_indices: Array
    row_indices: Indices | None
    compute_statistics: _Statistics
    column_indices: Indices | None = None


def prefilter_pairs(
    responses: ResponseSet,
    response_indices: Indices,
    thresholds: Floats,
    top_count: int = 0,
    use_bounds: bool = True,
) -> PrefilterOutput:
    """Find the pairs whose ranking statistic may reach their response's threshold.

    Categorical columns are not filtered: all their pairs are candidates.

    Parameters
    ----------
    response_indices
        The responses to pair with the columns.
    thresholds
        One threshold for each of all `responses`.
    top_count
        If positive, each threshold rises to the response's `top_count`-th largest finite statistic.
    use_bounds
        Whether upper bounds may replace the scorer's statistics.
    """
    data = responses.inputs.data
    all_indices = np.arange(data.shape[1], dtype=np.int32)
    is_categorical = np.isin(all_indices, data.categorical_column_indices)
    candidates = []
    histogram = np.zeros(len(CHI_SQUARE_GRID), np.int64)
    column_states = np.full(data.shape[1], COMPLETE, np.int8)
    max_row_counts = np.zeros(data.shape[1], np.intp)
    passes = _plan_passes(responses, response_indices, use_bounds)
    for group_indices, row_indices, compute_statistics, subset in passes:
        pass_indices = all_indices if subset is None else all_indices[subset]
        categorical_indices = pass_indices[is_categorical[pass_indices]]
        numeric_indices = subset
        if len(categorical_indices):
            numeric_indices = np.setdiff1d(pass_indices, categorical_indices).astype(np.intp)
        inputs = responses.select_inputs(row_indices)
        row_count = len(inputs.row_indices)
        block_filter = _ResponseFilter(
            responses, compute_statistics, thresholds[group_indices], top_count
        )
        block_outputs = responses.executor.map_blocks(
            partial(block_filter.filter_block, compute_statistics),
            inputs.data.source,
            compute_statistics.block_format,
            numeric_indices,
        )
        final_thresholds = subtract_tolerance(block_filter.thresholds)
        for block_columns, (pairs, block_histogram, block_states) in block_outputs:
            column_indices = all_indices[block_columns]
            inputs.check_no_infinite_columns(column_indices[block_states == INFINITE])
            pairs = pairs.take(pairs.ranking_statistics >= final_thresholds[pairs.response_indices])
            pairs = pairs._replace(
                response_indices=group_indices[pairs.response_indices],
                column_indices=column_indices[pairs.column_indices],
            )
            candidates.append(pairs)
            histogram += block_histogram
            if row_count > max_row_counts[column_indices[0]]:  # the summary describes the most rows
                column_states[block_columns] = block_states
                max_row_counts[block_columns] = row_count
        categorical_pairs = PairList.create_unbounded(group_indices, categorical_indices)
        candidates.append(categorical_pairs)
        histogram[-1] += len(categorical_pairs.column_indices)
    return PrefilterOutput(PairList.concatenate(candidates), histogram, column_states)


def _plan_passes(
    responses: ResponseSet, response_indices: Indices, use_bounds: bool
) -> Iterator[_Pass]:
    """Assign the responses to passes over X."""
    if class_scorer := responses.class_scorer:
        # The summary describes the cached null models, of which this one can stand for all.
        list(responses.iterate_batches(np.array([class_scorer.most_even_class])))
        statistics = ClassStatistics(class_scorer, response_indices)
        yield _Pass(response_indices.astype(np.int32), None, statistics)
        return
    settings = responses.settings
    chromosomes = responses.inputs.data.annotations.get("chromosome")
    for row_group in _group_by_rows(responses, response_indices):
        group = []
        for response in row_group:
            if not response.null_model.covariance.varies_by_chromosome:
                group.append(response)
                continue
            for subset, model in response.null_model.iterate_chromosome_models(chromosomes):
                yield _create_pass(
                    [response], ScorerStatistics(settings, [model], responses.are_classes), subset
                )
        if not group:
            continue
        unbounded_group = group
        if use_bounds and not responses.are_classes:  # bounds do not give the sign of an effect
            null_models = [response.null_model for response in group]
            is_bounded, shared_basis = select_boundable_models(settings, null_models)
            unbounded_group = list(compress(group, ~is_bounded))
            if is_bounded.any():
                bounded_models = list(compress(null_models, is_bounded))
                bounds = StatisticBounds(settings, bounded_models, shared_basis)
                yield _create_pass(list(compress(group, is_bounded)), bounds)
        pass_size = max(MAX_SCORER_PASS_BYTES // group[0].nbytes, MIN_SCORER_PASS_RESPONSES)
        for subgroup in batched(unbounded_group, pass_size, strict=False):
            null_models = [response.null_model for response in subgroup]
            yield _create_pass(
                subgroup, ScorerStatistics(settings, null_models, responses.are_classes)
            )


def _create_pass(
    group: Sequence[FittedResponse], statistics: _Statistics, column_indices: Indices | None = None
) -> _Pass:
    response_indices = np.array([response.response_index for response in group], np.int32)
    return _Pass(response_indices, group[0].row_indices, statistics, column_indices)


def _group_by_rows(
    responses: ResponseSet, response_indices: Indices
) -> Iterator[list[FittedResponse]]:
    """Yield groups of fitted responses that have the same complete rows."""
    for batch in responses.iterate_batches(response_indices):
        groups = defaultdict(list)
        for response in batch:
            row_key = None if response.row_indices is None else response.row_indices.tobytes()
            groups[row_key].append(response)
        yield from groups.values()


class _ResponseFilter(BlockFilter):
    """Replaces bounds that retain more than `max_retained_fraction` of a block's pairs."""

    def __init__(
        self,
        responses: ResponseSet,
        compute_statistics: _Statistics,
        thresholds: Floats,
        top_count: int,
    ) -> None:
        has_histogram = isinstance(responses.settings.keep, FDR)
        super().__init__(thresholds, has_histogram, top_count)
        self.compute_statistics = compute_statistics
        self.settings = responses.settings
        pair_count = len(responses) * responses.inputs.data.shape[1]
        self.max_retained_fraction = max(MAX_RETAINED_PAIRS / pair_count, MAX_RETAINED_FRACTION)

    def tighten_statistics(
        self, block: Block, response_slice: slice, statistics: Floats, retained_count: int
    ) -> Floats | None:
        max_retained_count = self.max_retained_fraction * statistics.size
        bounds = self.compute_statistics
        if not isinstance(bounds, StatisticBounds) or retained_count <= max_retained_count:
            return None
        # Heaps limit the number of finite statistics that are retained.
        if self.heaps.size and np.count_nonzero(statistics == np.inf) <= max_retained_count:
            return None
        null_models = bounds.null_models[response_slice]
        compute_statistics = ScorerStatistics(self.settings, null_models, are_classes=False)
        return np.hstack([statistics for _, statistics in compute_statistics(block)])
