"""A table of counts with its size factors, and the views of it that a screen uses."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdcscreen.data.count_sums import compute_column_means
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.normalized import LogNormalizedSource
from mdcscreen.data.sources.subset import SubsetSource
from mdcscreen.numerics.arrays import Array, Floats, Indices

# A reference column has at least this mean count, at which Poisson noise is under a third of it.
_MIN_REFERENCE_MEAN = 10
# A reference column is positive in at least this fraction of the rows. With more zeros, as in
# microbiome tables, the median ratio of some rows would be 0.
_MIN_REFERENCE_PREVALENCE = 0.9
# A median over fewer columns is noisier than the total. A heuristic.
_MIN_REFERENCE_COLUMN_COUNT = 20
# These limit time and memory. The median of 2,000 ratios is precise to about 1%.
_MAX_REFERENCE_COLUMN_COUNT = 2_000
_MAX_REFERENCE_VALUE_COUNT = 2**23


@dataclass(frozen=True, eq=False)
class CountTable:
    """The counts behind the columns of a screen, on the same rows and columns.

    Attributes
    ----------
    raw_source
        The counts.
    size_factors
        Shape (n,). Each row's relative depth, with a geometric mean of 1.
    is_categorical
        Shape (p,). These columns hold codes of labels, which no view transforms.
    is_low_count
        Shape (p,). These columns are not tested: they are 0 in `log_source`.
    is_log_scaled
        Whether the screen scores `log_source`, and not `raw_source`.
    has_depth_covariate
        Whether the rows are single cells, for which the null model includes the depth.
    is_summed
        Whether each row is a sum of one subject's rows.
    """

    raw_source: Source
    size_factors: Floats
    is_categorical: Array
    is_low_count: Array
    is_log_scaled: bool = True
    has_depth_covariate: bool = False
    is_summed: bool = False

    @property
    def log_source(self) -> Source:
        """log2(count / size factor + 1)."""
        return LogNormalizedSource(
            self.raw_source, self.size_factors, self.is_categorical, self.is_low_count
        )

    @cached_property
    def mean_counts(self) -> Floats:
        """Each column's mean normalized count, or NaN if it is categorical. This takes a pass."""
        means = compute_column_means(self.raw_source, self.size_factors)
        return np.where(self.is_categorical, np.nan, means)

    def select_rows(self, row_indices: Indices) -> CountTable:
        """Return the table restricted to `row_indices`, with the same size factors."""
        return replace(
            self,
            raw_source=SubsetSource(self.raw_source, row_indices, None),
            size_factors=self.size_factors[row_indices],
        )


def normalize_geometric_mean(values: Floats) -> Floats:
    """Divide positive `values` by their geometric mean."""
    return np.asarray(values / np.exp(np.log(values).mean()))


def estimate_size_factors(source: Source, totals: Floats, is_counted: Array) -> Floats:
    """Estimate each row's relative depth, robustly to changes in a minority of the columns.

    This is the median of ratios (Anders and Huber 2010, Genome Biology 11, R106), over the
    well-counted columns. If there are too few of those, the size factors are the totals.

    Parameters
    ----------
    source
        The counts.
    totals
        Each row's sum over the `is_counted` columns. All must be positive.
    is_counted
        Shape (p,). The columns that measure depth.
    """
    total_factors = normalize_geometric_mean(totals)
    means = compute_column_means(source, total_factors)
    candidates = np.flatnonzero(is_counted & (means >= _MIN_REFERENCE_MEAN))
    max_count = min(_MAX_REFERENCE_COLUMN_COUNT, _MAX_REFERENCE_VALUE_COUNT // len(totals) + 1)
    candidates = candidates[:: len(candidates) // max_count + 1]
    counts = source.take(candidates)
    is_reference = (counts > 0).mean(axis=0) >= _MIN_REFERENCE_PREVALENCE
    if np.count_nonzero(is_reference) < _MIN_REFERENCE_COLUMN_COUNT:
        return total_factors
    ratios = counts[:, is_reference] / means[candidates[is_reference]]
    size_factors = _compute_median_ratios(ratios, total_factors)
    # Changes in one direction shift even a median. The changed columns vary most once the rows are
    # scaled, so the median is taken again over the half that varies least.
    scaled_ratios = ratios / size_factors[:, None]
    variation = np.nanstd(scaled_ratios, axis=0) / np.nanmean(scaled_ratios, axis=0)
    stable_ratios = ratios[:, variation <= np.median(variation)]
    return normalize_geometric_mean(_compute_median_ratios(stable_ratios, size_factors))


def _compute_median_ratios(ratios: Floats, defaults: Floats) -> Floats:
    """Return each row's median without NaN, or its entry of `defaults` if that is not positive."""
    ordered = np.sort(ratios, axis=1)  # NaN is last
    observed_counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    row_indices = np.arange(len(ordered))
    lower = ordered[row_indices, (observed_counts - 1) // 2]
    upper = ordered[row_indices, observed_counts // 2]
    medians = (lower + upper) / 2
    return np.where(medians > 0, medians, defaults)
