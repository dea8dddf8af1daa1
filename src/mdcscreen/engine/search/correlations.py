"""Squared correlations between columns and the members of the model.

Between categorical variables it is the mean squared canonical correlation, adjusted for its
expected value under independence.
"""

from collections.abc import Sequence

import numpy as np

from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.methods.polynomials import RAW_VALUES
from mdcscreen.numerics.arrays import Floats, Indices

# A column duplicates a member if their squared correlation is 1 up to this rounding error.
DUPLICATE_TOLERANCE = 1e-10


class MemberCorrelations:
    """Correlates columns with a fixed list of members.

    Parameters
    ----------
    bases
        For each member, centered orthonormal columns that span it.
    unmerged_term_counts
        The number of terms that each member had before any of its levels were merged.
    """

    def __init__(
        self, bases: Sequence[Floats], unmerged_term_counts: Sequence[int], row_count: int
    ) -> None:
        self.unmerged_term_counts = np.array(unmerged_term_counts)[:, None]
        self.row_count = row_count
        self.term_counts = np.array([basis.shape[1] for basis in bases], np.intp)
        self.term_starts = np.cumsum(self.term_counts) - self.term_counts
        self.directions = np.ascontiguousarray(np.hstack([np.empty((row_count, 0)), *bases])).T

    def correlate_columns(self, columns: CandidateColumns) -> tuple[Floats, Indices]:
        """Return r² as [member, column], and the member that each column duplicates, or -1."""
        term_counts = np.ones(columns.column_count)
        products = self.directions @ columns.transforms[RAW_VALUES]
        squared_products = columns.flatten_tiles(np.square(products).swapaxes(0, 1))
        for position, contrasts in columns.contrasts.items():
            coordinates = contrasts.project_vectors(self.directions.T, np.ones(self.row_count))
            term_counts[position] = max(contrasts.term_count, 1)
            squared_products[:, position] = np.square(coordinates).sum(axis=0)
        r_squared = self._compute_r_squared(squared_products, term_counts)
        is_duplicate = r_squared > 1 - DUPLICATE_TOLERANCE
        is_duplicate &= self.unmerged_term_counts == term_counts
        member_indices, positions = np.nonzero(is_duplicate)
        duplicated_members = np.full(columns.column_count, -1)
        duplicated_members[positions] = member_indices
        return r_squared, duplicated_members

    def correlate_members(self) -> Floats:
        """Return each member's largest r² with another member."""
        squared_products = np.square(self.directions @ self.directions.T)
        squared_products = np.add.reduceat(squared_products, self.term_starts, 1)
        r_squared = self._compute_r_squared(squared_products, self.term_counts)
        return np.asarray((r_squared - np.eye(len(self.term_counts))).max(axis=0, initial=0))

    def _compute_r_squared(self, squared_products: Floats, term_counts: Floats | Indices) -> Floats:
        """Reduce [member term, variable] squared inner products to r² as [member, variable]."""
        if len(squared_products) > len(self.term_counts):
            squared_products = np.add.reduceat(squared_products, self.term_starts)
        min_term_counts = np.minimum.outer(self.term_counts, term_counts)
        max_term_counts = np.maximum.outer(self.term_counts, term_counts)
        null_mean = (max_term_counts - 1) / self.row_count
        excess = np.maximum(squared_products / min_term_counts - null_mean, 0)
        return np.asarray(excess / (1 - null_mean))
