"""Retaining the pairs of one block whose ranking statistic reaches a threshold.

A statistic of +inf means that no finite bound is known: the pair is always retained, so that it
is scored exactly, and it never raises a threshold. A statistic of -inf marks a pair that is never
retained, such as one with a constant column.
"""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.engine.pairs.chi_squares import BINS_PER_UNIT, CHI_SQUARE_GRID
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.methods.scorers.column_scores import INFINITE, compute_column_states
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.simd.jit import compiled

# Slices of the responses, each with the statistics of some columns as [column, response].
type Chunks = Iterable[tuple[slice, Floats]]

# Two computations of one statistic may differ by rounding, up to these tolerances.
RELATIVE_TOLERANCE = 1e-7
ABSOLUTE_TOLERANCE = 1e-14

_HEAP_LOCK = threading.Lock()


class PrefilterOutput(NamedTuple):
    """The candidate pairs, and what the pass measured of all pairs and columns."""

    candidates: PairList
    histogram: Array  # under `FDR`, the number of pairs in each bin of `CHI_SQUARE_GRID`
    column_states: Array


def subtract_tolerance(thresholds: Floats) -> Floats:
    """Lower `thresholds` by the tolerance for rounding error."""
    return np.asarray(thresholds - RELATIVE_TOLERANCE * np.abs(thresholds) - ABSOLUTE_TOLERANCE)


class BlockFilter:
    """Filters the pairs of one block. Its output indexes `thresholds` and the block's columns.

    Parameters
    ----------
    thresholds
        One for each response.
    has_histogram
        Whether the statistics are equivalent chi-squares, and are to be counted.
    top_count
        If positive, each threshold rises to the response's `top_count`-th largest finite statistic.
    """

    def __init__(
        self,
        thresholds: Floats,
        has_histogram: bool,
        top_count: int = 0,
    ) -> None:
        self.thresholds = thresholds
        self.has_histogram = has_histogram
        self.heaps = np.full((len(thresholds), top_count), -np.inf)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give a Dask worker writable copies. Thresholds from any subset of blocks are valid."""
        vars(self).update(state, thresholds=state["thresholds"].copy(), heaps=state["heaps"].copy())

    def filter_block(
        self, compute_statistics: Callable[[Block], Chunks], block: Block
    ) -> PrefilterOutput:
        """Filter the statistics of `block`, unless it has an infinite value."""
        states = compute_column_states(block)
        chunks = () if states.max() == INFINITE else compute_statistics(block)
        return self.filter_chunks(chunks, states, partial(self.tighten_statistics, block))

    def filter_chunks(
        self,
        chunks: Chunks,
        states: Array,
        tighten: Callable[[slice, Floats, int], Floats | None] = lambda *_: None,
    ) -> PrefilterOutput:
        """Filter the statistics of columns that have these `states`."""
        histogram = np.zeros(len(CHI_SQUARE_GRID), np.int32)
        candidates = []
        for response_slice, statistics in chunks:
            raise_if_cancelled()
            thresholds = self.thresholds[response_slice]  # a view, which the heaps raise
            flat_indices = _find_retained_pairs(statistics, subtract_tolerance(thresholds))
            tighter = tighten(response_slice, statistics, len(flat_indices))
            if tighter is not None:
                statistics = tighter
                flat_indices = _find_retained_pairs(statistics, subtract_tolerance(thresholds))
            if self.heaps.size:
                with _HEAP_LOCK:
                    _update_heaps(statistics, flat_indices, self.heaps[response_slice], thresholds)
                pair_thresholds = subtract_tolerance(thresholds)[flat_indices % len(thresholds)]
                flat_indices = flat_indices[statistics.take(flat_indices) >= pair_thresholds]
            if self.has_histogram:
                _add_to_histogram(statistics.ravel(), histogram)
            column_indices, offsets = np.array(np.divmod(flat_indices, len(thresholds)), np.int32)
            response_indices = response_slice.start + offsets
            candidates.append(
                PairList(response_indices, column_indices, statistics.take(flat_indices))
            )
        return PrefilterOutput(PairList.concatenate(candidates), histogram, states)

    def tighten_statistics(
        self, block: Block, response_slice: slice, statistics: Floats, retained_count: int
    ) -> Floats | None:
        """Return smaller `statistics` if these retain too many pairs, and otherwise None."""
        return None


@compiled
def _add_to_histogram(statistics: Floats, histogram: Array) -> None:
    # The bins of a chunk are computed in a loop of their own, which the compiler vectorizes.
    bin_indices = np.empty(1024, np.uint32)
    last_bin = len(histogram) - 1.0
    for start in range(0, len(statistics), len(bin_indices)):
        chunk = statistics[start : start + len(bin_indices)]
        for index in range(len(chunk)):
            bin_indices[index] = np.int32(min(max(chunk[index] * BINS_PER_UNIT, 0.0), last_bin))
        for index in range(len(chunk)):
            histogram[bin_indices[index]] += 1


@compiled
def _find_retained_pairs(statistics: Floats, thresholds: Floats) -> Indices:
    """Return the flat indices of the [column, response] statistics that reach their thresholds."""
    flat_indices = np.empty(statistics.size + 1, np.intp)
    retained_count = 0
    response_count = len(thresholds)
    for column_index in range(len(statistics)):
        has_retained_pair = False
        for response_index in range(response_count):
            statistic = statistics[column_index, response_index]
            has_retained_pair |= statistic >= thresholds[response_index]
        for response_index in range(response_count if has_retained_pair else 0):
            statistic = statistics[column_index, response_index]
            flat_indices[retained_count] = column_index * response_count + response_index
            retained_count += (statistic >= thresholds[response_index]) & (statistic > -np.inf)
    return flat_indices[:retained_count]


@compiled
def _update_heaps(
    statistics: Floats, flat_indices: Indices, heaps: Floats, thresholds: Floats
) -> None:
    """Push finite statistics onto each response's min-heap, and set its threshold to the root."""
    heap_size = heaps.shape[1]
    for flat_index in flat_indices:
        response_index = flat_index % len(thresholds)
        statistic = statistics[flat_index // len(thresholds), response_index]
        if not thresholds[response_index] < statistic < np.inf:
            continue
        parent = 0
        child = 1
        while child < heap_size:
            child += (
                child + 1 < heap_size
                and heaps[response_index, child + 1] < heaps[response_index, child]
            )
            if heaps[response_index, child] >= statistic:
                break
            heaps[response_index, parent] = heaps[response_index, child]
            parent = child
            child = 2 * child + 1
        heaps[response_index, parent] = statistic
        thresholds[response_index] = heaps[response_index, 0]
