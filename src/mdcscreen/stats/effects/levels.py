"""A column or a response coded as a few levels, with summaries of another variable by level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Floats, Indices

# Heuristics: a numeric column is plotted by level if it has at most this many distinct values,
# with at least this many rows per value on average.
MAX_NUMERIC_LEVELS = 8
MIN_ROWS_PER_LEVEL = 3
TERTILE_LABELS = ("low", "middle", "high")


class LevelCoding(NamedTuple):
    """Each row's index in `labels`, or -1 if its level is omitted."""

    codes: Indices
    labels: list[str]
    is_ordered: bool = False

    @property
    def counts(self) -> Indices:
        """The number of rows at each level."""
        return np.bincount(self.codes[self.codes >= 0])

    @property
    def indicators(self) -> Floats:
        """A 0/1 column for each level."""
        return np.eye(len(self.labels) + 1)[self.codes, :-1]

    def compute_means(self, y: Floats) -> Floats:
        """Compute the mean of y at each level."""
        return np.bincount(self.codes + 1, y)[1:] / self.counts

    def compute_quantiles(self, y: Floats, tau: float | Sequence[float]) -> Floats:
        """Compute the τ-quantile of y at each level."""
        level_values = (y[self.codes == code] for code in range(len(self.labels)))
        return np.array([np.quantile(values, tau) for values in level_values])

    def select_extreme_levels(self, level_means: Floats, max_count: int) -> LevelCoding:
        """Select at most `max_count` levels, those with the lowest and highest `level_means`.

        Levels with at least `MIN_ROW_COUNT` rows are preferred. Unordered levels are sorted by
        their means.
        """
        if self.is_ordered and len(level_means) <= max_count:
            return self
        min_row_count = min(MIN_ROW_COUNT, np.sort(self.counts)[-max_count:][0])
        candidates = np.argsort(level_means, kind="stable")
        candidates = candidates[self.counts[candidates] >= min_row_count]
        middle = np.arange(max_count // 2, len(candidates) - (max_count + 1) // 2)
        selected = np.delete(candidates, middle)
        if self.is_ordered:
            selected = np.sort(selected)
        new_codes = np.full(len(self.labels) + 1, -1)
        new_codes[selected] = np.arange(len(selected))
        labels = [self.labels[code] for code in selected]
        return self._replace(codes=new_codes[self.codes], labels=labels)


def encode_levels(x: Floats, labels: Sequence[str] | None = None) -> LevelCoding | None:
    """Encode indices into `labels`, or numbers with few distinct values. Otherwise return None."""
    values, codes = np.unique(x, return_inverse=True)
    if labels is not None:
        return LevelCoding(codes, [labels[int(code)] for code in values])
    if len(values) > min(MAX_NUMERIC_LEVELS, max(len(x) // MIN_ROWS_PER_LEVEL, 2)):
        return None
    return LevelCoding(codes, [f"{value:.6g}" for value in values], is_ordered=True)


def split_into_tertiles(x: Floats) -> LevelCoding:
    """Split a column into its tertiles, as evenly as ties allow."""
    lower_cut, upper_cut = np.quantile(x, [1 / 3, 2 / 3])
    is_high = x > upper_cut if upper_cut < x.max() else x == upper_cut
    tertiles, codes = np.unique(np.where(is_high, 2, x > lower_cut), return_inverse=True)
    return LevelCoding(codes, [TERTILE_LABELS[tertile] for tertile in tertiles], is_ordered=True)
