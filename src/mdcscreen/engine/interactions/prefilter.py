"""The passes over X that apply the first stage of the interaction test to all pairs.

The partners of a pass are the variable `by`, or a panel of columns, whose features stay in memory.
A panel is paired with itself, and then with the columns after it. A column with more labels than
the features span is not filtered: all its pairs are candidates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions.variables import PairedVariables
from mdcscreen.engine.pairs.block_filter import BlockFilter, PrefilterOutput
from mdcscreen.engine.pairs.chi_squares import CHI_SQUARE_GRID
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.methods.interactions.first_stage import FeatureSet, FirstStage, PartnerStatistics
from mdcscreen.methods.scorers.column_scores import (
    COMPLETE,
    CONSTANT,
    INFINITE,
    compute_column_states,
)
from mdcscreen.numerics.arrays import Array, Indices, compute_block_width
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS

# A panel has at most this many columns and values. Each costs a pass over X, and its pairs with
# itself are not sent to Dask. Neither limit affects the result.
MAX_PANEL_WIDTH = 2048
MAX_PANEL_VALUES = 2**23
# The columns of a panel that one thread pairs with the panel's earlier ones.
_TRIANGLE_STEP = 128

# The indices in X of some partners and of some columns, to which a filter's output refers.
type _IndexedOutput = tuple[Indices, Indices, PrefilterOutput]


@dataclass(frozen=True)
class InteractionPrefilter:
    """Filters the pairs of `variables`. `PairList.response_indices` holds their partners."""

    variables: PairedVariables
    first_stage: FirstStage
    executor: Executor

    def filter_pairs(self, threshold: float) -> PrefilterOutput:
        """Retain the pairs whose first-stage equivalent chi-square reaches `threshold`."""
        variables = self.variables
        states = np.full(variables.data.shape[1], COMPLETE, np.int8)
        histogram = np.zeros(len(CHI_SQUARE_GRID), np.int64)
        candidates = []
        map_pairs = self._map_with_variable if variables.by else self._map_panels
        for partner_indices, column_indices, output in map_pairs(threshold):
            pairs, block_histogram, states[column_indices] = output
            self.variables.inputs.check_no_infinite_columns(
                column_indices[output.column_states == INFINITE]
            )
            histogram += block_histogram
            candidates.append(
                pairs._replace(
                    response_indices=partner_indices[pairs.response_indices].astype(np.int32),
                    column_indices=column_indices[pairs.column_indices].astype(np.int32),
                )
            )
        for index in variables.unfiltered_indices.tolist():
            column = Block.from_array(variables.data.source.take(np.array([index])))
            (states[index],) = compute_column_states(column)
        unfiltered_pairs = variables.list_unfiltered_pairs(states != CONSTANT)
        histogram[-1] += len(unfiltered_pairs.column_indices)
        pairs = PairList.concatenate([*candidates, unfiltered_pairs])
        if not variables.by:
            earlier_indices, later_indices = np.sort(pairs[:2], axis=0)
            pairs = pairs._replace(column_indices=earlier_indices, response_indices=later_indices)
        return PrefilterOutput(pairs, histogram, states)

    @cached_property
    def _filtered_indices(self) -> Indices:
        all_indices = np.arange(self.variables.data.shape[1])
        return np.setdiff1d(all_indices, self.variables.unfiltered_indices, assume_unique=True)

    def _map_with_variable(self, threshold: float) -> Iterator[_IndexedOutput]:
        assert self.variables.by
        by = self.variables.by
        partners = self.first_stage.compute_partner_features(by.values, len(by.labels) > 2)
        outputs = self._map_blocks(partners, self._filtered_indices, threshold, self.executor)
        return ((np.zeros(1, np.intp), *output) for output in outputs)

    def _map_panels(self, threshold: float) -> Iterator[_IndexedOutput]:
        indices = self._filtered_indices
        row_count = self.variables.data.shape[0]
        width = min(compute_block_width(row_count, MAX_PANEL_VALUES), MAX_PANEL_WIDTH)
        silent_executor = replace(self.executor, progress=False)
        with ProgressBar("Pairs", len(indices) ** 2, self.executor.progress) as progress_bar:
            for start in range(0, len(indices), width):
                panel_indices = indices[start : start + width]
                later_indices = indices[start + width :]
                partners, states = self._read_panel(panel_indices, silent_executor)
                for rows, output in self._map_triangle(partners, states, threshold):
                    yield panel_indices, panel_indices[rows], output
                outputs = self._map_blocks(partners, later_indices, threshold, silent_executor)
                yield from ((panel_indices, *indexed_output) for indexed_output in outputs)
                progress_bar.advance((len(indices) - start) ** 2 - len(later_indices) ** 2)

    def _split_by_kind(self, column_indices: Indices) -> Iterator[tuple[bool, Indices]]:
        is_categorical = self.variables.level_counts[column_indices] > 0
        for kind in np.unique(is_categorical).tolist():
            yield kind, column_indices[is_categorical == kind]

    def _read_panel(self, panel_indices: Indices, executor: Executor) -> tuple[FeatureSet, Array]:
        """Return the features and the states of the ascending `panel_indices`."""
        parts = []
        for kind, indices in self._split_by_kind(panel_indices):
            read_block = partial(_read_features, self.first_stage, kind)
            parts += _map_columns(executor, read_block, self.variables.data.source, indices)
        block_indices, block_fields = zip(*parts, strict=True)
        order = np.argsort(np.concatenate(block_indices))
        *features, states = (
            np.concatenate(field)[order] for field in zip(*block_fields, strict=True)
        )
        self.variables.inputs.check_no_infinite_columns(panel_indices[states == INFINITE])
        return FeatureSet(*features), states

    def _map_triangle(
        self, panel: FeatureSet, states: Array, threshold: float
    ) -> list[tuple[slice, PrefilterOutput]]:
        """Pair each column of a panel with the earlier ones."""
        weighted_panel = panel.values * self.first_stage.residuals

        def filter_columns(start: int) -> tuple[slice, PrefilterOutput]:
            columns = slice(start, start + _TRIANGLE_STEP)
            partners = panel.take(slice(columns.stop))
            statistics = self.first_stage.compute_statistics(
                panel.take(columns), partners, weighted_panel[: columns.stop]
            )
            statistics[~np.tri(len(statistics), len(partners.values), start - 1, bool)] = -np.inf
            block_filter = BlockFilter(np.full(statistics.shape[1], threshold), has_histogram=True)
            return columns, block_filter.filter_chunks(
                [(slice(0, None), statistics)], states[columns]
            )

        starts = range(0, len(states), _TRIANGLE_STEP)[::-1]
        return map_in_threads(filter_columns, starts, n_jobs=self.executor.n_jobs, progress=False)

    def _map_blocks(
        self, partners: FeatureSet, column_indices: Indices, threshold: float, executor: Executor
    ) -> Iterator[tuple[Indices, PrefilterOutput]]:
        weighted_partners = partners.values * self.first_stage.residuals
        block_filter = BlockFilter(np.full(len(weighted_partners), threshold), has_histogram=True)
        for kind, indices in self._split_by_kind(column_indices):
            statistics = PartnerStatistics(self.first_stage, partners, weighted_partners, kind)
            filter_block = partial(block_filter.filter_block, statistics)
            yield from _map_columns(executor, filter_block, self.variables.data.source, indices)


def _map_columns[Output](
    executor: Executor, function: Callable[[Block], Output], source: Source, column_indices: Indices
) -> list[tuple[Indices, Output]]:
    outputs = executor.map_blocks(function, source, COMPACT_BLOCKS, column_indices)
    return cast(list[tuple[Indices, Output]], outputs)  # Only a pass over all columns has slices.


def _read_features(
    first_stage: FirstStage, is_categorical: bool, block: Block
) -> tuple[Array, ...]:
    return *first_stage.compute_features(block, is_categorical), compute_column_states(block)
