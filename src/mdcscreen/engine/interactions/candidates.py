"""Applying the second stage of the interaction test to a list of pairs, in batches on threads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions.variables import PairedVariables
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.methods.interactions.second_stage import PairBatch
from mdcscreen.numerics.arrays import Floats, Indices

# The values of X that are read at once, and those of all terms of one batch. Heuristics that trade
# memory for fewer reads, and the use of the processor's cache for fewer Python calls.
MAX_READ_VALUES = 2**24
_MAX_BATCH_VALUES = 2**20
# About the number of terms that a pair of numeric columns adds to the null model's.
_PAIR_TERM_COUNT = 32


@dataclass(frozen=True)
class PairMapper:
    """Reads the values of pairs, for regressions that start from `null_term_count` terms."""

    variables: PairedVariables
    null_term_count: int
    executor: Executor

    def map_pairs(
        self, function: Callable[[PairBatch], Any], pairs: PairList, field_count: int, label: str
    ) -> Floats:
        """Return `function`'s `field_count` fields for every pair, as [field, pair].

        `label` is the text of the progress bar.
        """
        pair_count = len(pairs.column_indices)
        fields = np.empty((field_count, pair_count))
        order = np.lexsort((pairs.response_indices, pairs.column_indices))
        step = max(MAX_READ_VALUES // (2 * self.variables.data.shape[0]), 1)
        with ProgressBar(label, pair_count, self.executor.progress) as progress_bar:
            for start in range(0, pair_count, step):
                pair_indices = order[start : start + step]
                chunk = pairs.take(pair_indices)
                for positions, output in self._map_chunk(function, chunk, progress_bar):
                    fields[:, pair_indices[positions]] = output
        return fields

    def _map_chunk(
        self, function: Callable[[PairBatch], Any], pairs: PairList, progress_bar: ProgressBar
    ) -> Iterator[tuple[Indices, Any]]:
        variables = self.variables
        indices = np.array([pairs.column_indices, pairs.response_indices], np.intp)
        level_counts = np.array(
            [variables.level_counts[indices[0]], variables.partner_level_counts[indices[1]]]
        )
        column_indices = np.unique(indices[0] if variables.by else indices)
        values = variables.data.source.take(column_indices).T
        value_indices = np.searchsorted(column_indices, indices)
        if variables.by:
            values = np.vstack([values, variables.by.values])
            value_indices[1] = -1

        def apply_function(positions: Indices) -> object:
            first_count, second_count = level_counts[:, positions[0]].tolist()
            batch = PairBatch(
                values[value_indices[:, positions]], (first_count > 0, second_count > 0)
            )
            output = function(batch)
            progress_bar.advance(len(positions))
            return output

        batches = list(self._split_into_batches(level_counts))
        outputs = map_in_threads(
            apply_function, batches, n_jobs=self.executor.n_jobs, progress=False
        )
        return zip(batches, outputs, strict=True)

    def _split_into_batches(self, level_counts: Indices) -> Iterator[Indices]:
        """Group the pairs that have the same [variable, pair] `level_counts`."""
        kinds, kind_indices = np.unique(level_counts, axis=1, return_inverse=True)
        for kind_index, kind in enumerate(kinds.T):
            positions = np.flatnonzero(kind_indices.ravel() == kind_index)
            term_count = self.null_term_count + _PAIR_TERM_COUNT + int(np.prod(kind + 1))
            size = max(_MAX_BATCH_VALUES // (term_count * self.variables.data.shape[0]), 1)
            yield from np.split(positions, range(size, len(positions), size))
