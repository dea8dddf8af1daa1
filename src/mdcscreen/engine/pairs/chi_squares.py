"""The equivalent chi-square of a p-value: the χ²₁ quantile that has it as its upper tail."""

import math

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.score_tests.pvalue_floor import MAX_CHI_SQUARE

# Equivalent chi-squares are counted in a histogram. Finer bins leave fewer needless candidates.
BINS_PER_UNIT = 8
CHI_SQUARE_GRID = np.arange(MAX_CHI_SQUARE * BINS_PER_UNIT + 1) / BINS_PER_UNIT
LOG_PVALUE_GRID = np.log([math.erfc(math.sqrt(value / 2)) for value in CHI_SQUARE_GRID])


def to_chi_square(log_pvalues: Floats | float) -> Floats:
    """Return at least the equivalent chi-square of each p-value, capped at `MAX_CHI_SQUARE`."""
    return np.asarray(np.interp(np.negative(log_pvalues), -LOG_PVALUE_GRID, CHI_SQUARE_GRID))


def compute_chi_square_threshold(max_pvalue: float) -> float:
    """Return a point of `CHI_SQUARE_GRID` below the equivalent chi-square of `max_pvalue`."""
    bin_index = np.floor(to_chi_square(np.log(max_pvalue)) * BINS_PER_UNIT - 1)
    return float(bin_index / BINS_PER_UNIT)
