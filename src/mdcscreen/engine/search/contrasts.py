"""The contrasts between the levels of a categorical column."""

from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.ranks import compute_mid_ranks

# A column with more levels enters the model with similar levels merged, which limits a fit's time.
MAX_MEMBER_LEVELS = 64


class CategoricalContrasts:
    """The contrasts of a column of `codes`, in which NaN is a missing value."""

    def __init__(self, codes: Floats) -> None:
        from scipy.sparse import csc_array

        row_indices = np.flatnonzero(~np.isnan(codes))
        levels, self.level_indices = np.unique(codes[row_indices], return_inverse=True)
        self.observed_count = len(row_indices)
        self.term_count = len(levels) - 1
        entries = (np.ones(len(row_indices)), (self.level_indices, row_indices))
        self.indicators = csc_array(entries, (len(levels), len(codes)))  # [level, row]

    def project_vectors(self, weighted_vectors: Any, sqrt_weights: Floats) -> Floats:
        """Project vectors on the weighted contrasts, and return [level, vector] coordinates.

        `weighted_vectors` is [row, vector], dense or sparse, and is already multiplied by
        `sqrt_weights`. Each level's weighted indicator is a unit axis.
        """
        norms = np.sqrt(self.indicators @ sqrt_weights[:, None] ** 2)
        level_sums = self.indicators @ weighted_vectors
        if not isinstance(level_sums, np.ndarray):
            level_sums = level_sums.toarray()
        coordinates = level_sums / norms
        return np.asarray(coordinates - norms @ (norms.T @ coordinates) / np.vdot(norms, norms))

    def build_indicators(self, targets: Floats) -> Floats:
        """Return dense [row, term] indicators of the levels.

        Past `MAX_MEMBER_LEVELS`, they mark bins of levels with similar means in each of `targets`.
        """
        if self.term_count < MAX_MEMBER_LEVELS:
            return np.asarray(self.indicators.T.toarray())
        bin_count = MAX_MEMBER_LEVELS // targets.shape[1]
        bin_indicators = []
        for level_means in (self.indicators @ targets).T / np.bincount(self.level_indices):
            ranks = compute_mid_ranks(level_means.astype(np.float32))
            # Rounding about the middle rank gives the same bins if a target is negated.
            offsets = np.rint((ranks - len(ranks) / 2) * (bin_count - 1) / len(ranks))
            bin_indices = offsets + bin_count // 2
            bin_indicators.append(bin_indices[:, None] == range(bin_count))
        return np.asarray(self.indicators.T @ np.hstack(bin_indicators))
