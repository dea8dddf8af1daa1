"""Pairs of a response and a column, stored as parallel arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices


class PairList(NamedTuple):
    """Arrays with one entry per pair. A field that has not been computed yet is empty."""

    response_indices: Array = np.empty(0, np.int32)
    column_indices: Array = np.empty(0, np.int32)
    ranking_statistics: Floats = np.empty(0)  # upper bounds until the pairs have been scored
    scores: Floats = np.empty(0)
    log_pvalues: Floats = np.empty(0)
    missingness_log_pvalues: Floats = np.empty(0)  # NaN where the column has no missing value

    @staticmethod
    def create_unbounded(response_indices: Array, column_indices: Array) -> PairList:
        """Pair every one of `response_indices` with every column, with a statistic of +inf."""
        response_grid, column_grid = np.meshgrid(response_indices, column_indices)
        statistics = np.full(column_grid.size, np.inf)
        return PairList(response_grid.ravel(), column_grid.ravel(), statistics)

    @staticmethod
    def concatenate(pair_lists: Sequence[PairList]) -> PairList:
        """Join lists that have the same fields computed."""
        return PairList(*map(np.concatenate, zip(PairList(), *pair_lists, strict=True)))

    def take(self, selector: Array | slice) -> PairList:
        """Return the pairs that a boolean mask, an index array or a slice selects."""
        return PairList(*(field[selector] if len(field) else field for field in self))

    def sort_by_rank(self) -> PairList:
        """Sort by response, then by descending ranking statistic, then by column."""
        sort_keys = (self.column_indices, -self.ranking_statistics, self.response_indices)
        return self.take(np.lexsort(sort_keys))


def compute_ranks_within_responses(response_indices: Array) -> Indices:
    """Number each response's pairs from 1. `response_indices` must be sorted."""
    first_pair_indices = np.searchsorted(response_indices, response_indices)
    return np.asarray(np.arange(len(response_indices)) - first_pair_indices + 1)


def group_by_response(response_indices: Array) -> dict[int, Indices]:
    """Return the ascending positions of each distinct value in `response_indices`."""
    order = np.argsort(response_indices, kind="stable")
    starts = np.flatnonzero(np.diff(response_indices[order], prepend=-1))
    return dict(
        zip(response_indices[order[starts]].tolist(), np.split(order, starts)[1:], strict=True)
    )
