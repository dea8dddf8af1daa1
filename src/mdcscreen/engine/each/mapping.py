"""Applying a function to each response together with the columns that are paired with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.engine.each.columns import CopiedColumnCache, CopiedColumns
from mdcscreen.engine.each.responses import FittedResponse, ResponseSet
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.pairs.pair_list import PairList, group_by_response
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.numerics.arrays import Indices

# Below this mean number of values per response, a call mostly holds the GIL, and threads that
# compete for it are slower than one thread. A heuristic.
MIN_VALUES_FOR_THREADS = 10_000


@dataclass(frozen=True)
class ResponseMapper:
    """Groups pairs by response, within the memory limits on column copies and null models.

    Attributes
    ----------
    iterate_copies
        Given ascending column indices, yields copies that hold those columns.
    iterate_batches
        Given response indices, yields batches of fitted responses.
    """

    iterate_copies: Callable[[Indices], Iterable[CopiedColumns]]
    iterate_batches: Callable[[Indices], Iterable[list[FittedResponse]]]
    executor: Executor

    @staticmethod
    def from_responses(responses: ResponseSet) -> ResponseMapper:
        """Create a mapper that reads X and fits responses on demand."""
        column_cache = CopiedColumnCache(responses.inputs.data)
        return ResponseMapper(
            column_cache.iterate_copies, responses.iterate_batches, responses.executor
        )

    def create_detached_copy(
        self, pairs: PairList, responses: ResponseSet
    ) -> ResponseMapper | None:
        """Return a mapper for `pairs` that reads neither X nor Y.

        Returns None unless their columns fit in one copy, and their `responses` can be detached.
        """
        iterate_batches = responses.detach(np.unique(pairs.response_indices))
        if iterate_batches is None or not len(pairs.response_indices):
            return None
        column_indices = np.unique(pairs.column_indices)
        copy = next(iter(self.iterate_copies(column_indices)))
        if copy.column_indices[-1] < column_indices[-1]:
            return None
        if len(copy.column_indices) > 2 * len(column_indices):  # most of it would be wasted
            values = copy.take_values(column_indices)
            copy = copy._replace(column_indices=column_indices, values=values)
        return ResponseMapper(
            lambda _: [copy], iterate_batches, replace(self.executor, client=None)
        )

    def map_responses[Output](
        self, function: Callable[[FittedResponse, Dataset], Output], pairs: PairList, label: str
    ) -> Iterator[tuple[Indices, Output]]:
        """Yield indices into `pairs`, and the function's output for those pairs.

        Parameters
        ----------
        function
            Takes a response, and columns that are paired with it on that response's rows. It is
            called more than once for a response if its columns lie in several copies.
        label
            The text of the progress bar.
        """

        def apply_function(
            copy: CopiedColumns, groups: Mapping[int, Indices], response: FittedResponse
        ) -> tuple[Indices, Output]:
            pair_indices = groups[response.response_index]
            columns = copy.to_dataset(pairs.column_indices[pair_indices], response.row_indices)
            return pair_indices, function(response, columns)

        for copy in self.iterate_copies(np.unique(pairs.column_indices)):
            groups = _group_by_response(pairs, copy)
            value_count = copy.values.shape[0] * sum(map(len, groups.values()))
            use_threads = value_count >= MIN_VALUES_FOR_THREADS * len(groups)
            for batch in self.iterate_batches(np.array(list(groups))):
                yield from map_in_threads(
                    partial(apply_function, copy, groups),
                    batch,
                    n_jobs=self.executor.n_jobs if use_threads else 1,
                    progress=self.executor.progress,
                    label=label,
                )


def _group_by_response(pairs: PairList, copy: CopiedColumns) -> dict[int, Indices]:
    """Return, by response index, the indices of the pairs whose column is in `copy`."""
    pair_indices = np.flatnonzero(np.isin(pairs.column_indices, copy.column_indices))
    groups = group_by_response(pairs.response_indices[pair_indices])
    return {index: pair_indices[positions] for index, positions in groups.items()}
