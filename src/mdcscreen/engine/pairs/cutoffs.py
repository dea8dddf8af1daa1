"""`PValue` and `FDR` cut-offs over all pairs, given a prefilter's lower bounds on the p-values."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from mdcscreen.engine.pairs.block_filter import PrefilterOutput
from mdcscreen.engine.pairs.chi_squares import (
    BINS_PER_UNIT,
    CHI_SQUARE_GRID,
    LOG_PVALUE_GRID,
    compute_chi_square_threshold,
)
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.stats.cutoffs import FDR, PValue, PValueRule, compute_qvalues, to_pvalues

# These heuristics change only time and memory, never the selection.
# `FDR` needs a second pass over X only if more pairs than this may be selected.
MAX_EXPECTED_DISCOVERIES = 2**22
# Bounds that retain more than this fraction of the pairs are replaced by tighter statistics.
MAX_RETAINED_FRACTION = 1 / 16


class PairSelection(NamedTuple):
    """The outcome of a cut-off."""

    pairs: PairList  # in the order of the result's table
    test_count: int  # of all screened pairs
    column_states: Array


class PairTests(ABC):
    """A test for each of many pairs, with a prefilter on its equivalent chi-square."""

    has_loose_bounds: ClassVar[bool] = False  # whether `use_bounds` changes the prefilter

    @property
    @abstractmethod
    def pair_count(self) -> int:
        """The number of pairs that the prefilter examines."""

    @abstractmethod
    def count_tests(self, column_states: Array) -> int:
        """Count the tests that a false discovery rate allows for."""

    @abstractmethod
    def prefilter(self, threshold: float, use_bounds: bool = True) -> PrefilterOutput:
        """Retain at least the pairs whose equivalent chi-square reaches `threshold`."""

    @abstractmethod
    def test_pairs(self, candidates: PairList, log_max_pvalue: float) -> PairList:
        """Add scores and p-values. A log p-value above `log_max_pvalue` need not be exact."""


def select_by_pvalues(tests: PairTests, cutoff: PValueRule) -> tuple[PairList, Array]:
    """Return the pairs that `cutoff` selects, and the columns' states."""
    if isinstance(cutoff, FDR):
        return _select_by_fdr(tests, cutoff.q)
    assert isinstance(cutoff, PValue)
    candidates, _, states = tests.prefilter(compute_chi_square_threshold(cutoff.alpha))
    pairs = tests.test_pairs(candidates, float(np.log(cutoff.alpha)))
    return pairs.take(np.exp(pairs.log_pvalues) <= cutoff.alpha), states


def _select_by_fdr(tests: PairTests, q: float) -> tuple[PairList, Array]:
    """Apply the Benjamini-Hochberg procedure at level `q` to all pairs.

    The prefilter gives lower bounds on the p-values. Lowering p-values cannot lower the procedure's
    p-value threshold, so the threshold of the bounds is at least the true one.
    """
    expected_max_pvalue = q * min(MAX_EXPECTED_DISCOVERIES / tests.pair_count, 1)
    first_threshold = compute_chi_square_threshold(expected_max_pvalue)
    for use_bounds in (True, False) if tests.has_loose_bounds else (True,):
        candidates, histogram, states = tests.prefilter(first_threshold, use_bounds)
        test_count = max(tests.count_tests(states), 1)
        fractions = histogram[::-1].cumsum()[::-1] / test_count
        threshold, log_max_pvalue = _bound_fdr_threshold(fractions, q)
        # At a large `q`, the bounds of null pairs can lower the threshold until few are excluded.
        retained_fraction = fractions[round(threshold * BINS_PER_UNIT)]
        if threshold >= first_threshold or retained_fraction <= MAX_RETAINED_FRACTION:
            break
    if threshold < first_threshold:
        del candidates  # frees their memory before the second pass
        candidates, _, states = tests.prefilter(threshold, use_bounds)

    candidates = candidates.take(candidates.ranking_statistics >= threshold)
    pairs = tests.test_pairs(candidates, log_max_pvalue)
    pairs = pairs.take(pairs.log_pvalues <= log_max_pvalue + 1e-9)
    qvalues = compute_qvalues(to_pvalues(pairs.log_pvalues), test_count)
    return pairs.take(qvalues <= q), states


def _bound_fdr_threshold(exceedance_fractions: Floats, q: float) -> tuple[float, float]:
    """Return the smallest chi-square and the largest log p-value that a discovery can have.

    `exceedance_fractions` holds the fraction of tests at or above each point of `CHI_SQUARE_GRID`.
    """
    critical_pvalues = q * np.minimum(exceedance_fractions, 1)
    min_bin_pvalues = np.append(np.exp(LOG_PVALUE_GRID[1:]), 0)
    bin_index = int(np.argmax(min_bin_pvalues <= critical_pvalues))
    return CHI_SQUARE_GRID[bin_index], np.log(max(critical_pvalues[bin_index], 1e-300))
