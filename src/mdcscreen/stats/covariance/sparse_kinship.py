"""A sparse kinship matrix, as in fastGWA (Jiang et al. 2019).

Its connected components are the blocks of a block-diagonal matrix. The covariance V and its
whitener have the same blocks, so every cost is linear in the rows if the blocks are small.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mdcscreen.data.kinship import find_kinship_blocks
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.covariance.factors import CovarianceFactor, ExplicitFactor
from mdcscreen.stats.covariance.kinship_matrix import MAX_IDENTICAL_DISTANCE, Kinship


class SparseKinship(Kinship):
    """A kinship matrix in a SciPy CSR array."""

    is_dense = False

    def compute_norm(self) -> float:
        return float(np.linalg.norm(self.matrix.data))

    @cached_property
    def first_identical_rows(self) -> Indices:
        entries = self.matrix.tocoo()
        diagonal = self.matrix.diagonal()
        distances = diagonal[entries.row] + diagonal[entries.col] - 2 * entries.data
        is_identical = np.abs(distances) < MAX_IDENTICAL_DISTANCE / self.scale
        first_rows = np.arange(len(diagonal))
        np.minimum.at(first_rows, entries.row[is_identical], entries.col[is_identical])
        return first_rows

    def factorize(self, row_scale: Floats) -> CovarianceFactor | None:
        whiteners = []
        for row_indices, blocks in zip(self._row_groups, self._block_stacks, strict=True):
            scales = row_scale[row_indices]
            covariances = blocks * scales[:, None] * scales[:, :, None] + np.eye(scales.shape[1])
            try:
                whiteners.append(np.tril(np.linalg.inv(np.linalg.cholesky(covariances))))
            except np.linalg.LinAlgError:
                return None
        return ExplicitFactor(assemble_blocks(self._row_groups, whiteners))

    def _compute_mean_entry(self) -> float:
        return float(self.matrix.sum() / self.matrix.shape[0] ** 2)

    @cached_property
    def _row_groups(self) -> list[Indices]:
        return group_blocks_by_size(find_kinship_blocks(self.matrix))

    @cached_property
    def _block_stacks(self) -> list[Floats]:
        """The blocks of each size, as [block, row, row]."""
        return [
            self.matrix[_list_block_entries(rows)].reshape(*rows.shape, -1)
            for rows in self._row_groups
        ]


def group_blocks_by_size(block_codes: Indices) -> list[Indices]:
    """Return, for each block size, the row indices of the blocks of that size, as [block, row]."""
    sizes = np.bincount(block_codes)[block_codes]
    order = np.lexsort([block_codes, sizes])
    distinct_sizes, starts = np.unique(sizes[order], return_index=True)
    groups = zip(np.split(order, starts[1:]), distinct_sizes, strict=True)
    return [row_indices.reshape(-1, size) for row_indices, size in groups]


def assemble_blocks(row_groups: Sequence[Indices], block_stacks: Sequence[Floats]) -> Any:
    """Build a CSR array from [block, row, row] `block_stacks` and `group_blocks_by_size`."""
    rows, columns = np.hstack([_list_block_entries(row_indices) for row_indices in row_groups])
    values = np.concatenate([blocks.ravel() for blocks in block_stacks])
    matrix = sparse.csr_array((values, (rows, columns)))
    matrix.eliminate_zeros()
    return matrix


def _list_block_entries(row_indices: Indices) -> tuple[Indices, Indices]:
    """List the row and the column of every entry in the blocks of [block, row] `row_indices`."""
    size = row_indices.shape[1]
    return np.repeat(row_indices, size), np.tile(row_indices, size).ravel()
