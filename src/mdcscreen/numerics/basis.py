"""The design matrix of a linear model, stored in memory independent of a factor's level count."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.scaling import orthonormalize
from mdcscreen.numerics.simd.lanes import LANES

# The Gram matrix is accumulated in batches of rows, with a cancellation check before each.
# Heuristics: larger batches delay Ctrl-C, and smaller ones slow BLAS.
_GRAM_BATCH_VALUES = 2**17
_MIN_GRAM_BATCH_ROWS = 2048


def sum_by_group(group_codes: Indices, values: Floats) -> Floats:
    """Sum `values` along its first axis within each of the `group_codes` 0, 1, ..."""
    flat_values = values.reshape(len(group_codes), values.size // len(group_codes))
    sums = np.empty((group_codes.max() + 1, flat_values.shape[1]))
    for column_index, column in enumerate(flat_values.T):
        sums[:, column_index] = np.bincount(group_codes, column)
    return sums.reshape(len(sums), *values.shape[1:])


class PaddedBasis(NamedTuple):
    """A `Basis` for compiled code that reads whole rows, padded to a multiple of `LANES`."""

    level_codes: Indices
    level_count: int
    level_weights: Floats
    dense_rows: Floats  # [row, term]
    dense_count: int


@dataclass(frozen=True, eq=False)
class Basis:
    """An n-by-`rank` matrix B: one column per level of a factor, then `dense_columns`.

    The column of a level holds `level_weights` on the rows where `level_codes` equals that level,
    and 0 elsewhere. A factor with one level is the intercept. The products accept vectors, matrices
    and stacks of matrices.
    """

    level_codes: Indices
    level_count: int
    level_weights: Floats
    dense_columns: Floats

    @staticmethod
    def from_columns(dense_columns: Floats, level_codes: Indices | None = None) -> Basis:
        """Create a basis of the indicators of `level_codes`, or an intercept, and dense columns."""
        row_count = len(dense_columns)
        level_codes = np.zeros(row_count, np.intp) if level_codes is None else level_codes
        return Basis(level_codes, int(level_codes.max()) + 1, np.ones(row_count), dense_columns)

    @staticmethod
    def create_constant(row_count: int) -> Basis:
        """Create a basis that holds only the intercept, with unit norm."""
        weights = np.full(row_count, row_count**-0.5)
        return Basis(np.zeros(row_count, np.intp), 1, weights, np.empty((row_count, 0)))

    @property
    def rank(self) -> int:
        """The number of columns."""
        return self.level_count + len(self.dense_columns.T)

    @property
    def leverages(self) -> Floats:
        """The diagonal of BB'."""
        dense = self.dense_columns
        return np.asarray(self.level_weights**2 + np.einsum("ik,ik->i", dense, dense))

    @cached_property
    def padded(self) -> PaddedBasis:
        """B in the form that compiled code reads by row."""
        row_count, dense_count = self.dense_columns.shape
        rows = np.zeros((row_count, dense_count + -dense_count % LANES))
        rows[:, :dense_count] = self.dense_columns
        return PaddedBasis(
            self.level_codes, self.level_count, self.level_weights, rows, dense_count
        )

    def scale_rows(self, factors: Floats | float) -> Basis:
        """Return diag(`factors`) B."""
        dense_columns = (self.dense_columns.T * factors).T
        return Basis(
            self.level_codes, self.level_count, self.level_weights * factors, dense_columns
        )

    def take(self, row_indices: Indices) -> Basis:
        """Return the rows at `row_indices`, which must include every level."""
        return Basis(
            self.level_codes[row_indices],
            self.level_count,
            self.level_weights[row_indices],
            self.dense_columns[row_indices],
        )

    def multiply(self, coefficients: Array) -> Floats:
        """Return B times `coefficients`."""
        if coefficients.ndim == 1:
            return self.multiply(coefficients[:, None])[:, 0]
        product = self.dense_columns @ coefficients[..., self.level_count :, :]
        product += self._multiply_levels(coefficients[..., : self.level_count, :])
        return product

    def multiply_transposed(self, values: Floats) -> Floats:
        """Return B' times `values`."""
        if values.ndim == 1:
            return self.multiply_transposed(values[:, None])[:, 0]
        level_products = self._multiply_levels_transposed(values)
        return np.concatenate([level_products, self.dense_columns.T @ values], axis=-2)

    def residualize(self, values: Floats) -> Floats:
        """Return (I - BB') times `values`. B must be orthonormal."""
        return values - self.multiply(self.multiply_transposed(values))

    def orthonormalize(self) -> Basis:
        """Return an orthonormal basis of the numerical column space of B."""
        level_norms = np.sqrt(np.bincount(self.level_codes, self.level_weights**2))
        unit = replace(self, level_weights=self.level_weights / level_norms[self.level_codes])

        def project_out_levels(values: Floats) -> Floats:
            return values - unit._multiply_levels(unit._multiply_levels_transposed(values))

        return replace(unit, dense_columns=orthonormalize(self.dense_columns, project_out_levels))

    def compute_gram(self, weights: Floats, ridge: float = 0) -> Floats:
        """Compute B' diag(`weights`) B + `ridge` I."""
        gram = np.zeros((self.rank, self.rank))
        levels = slice(self.level_count)
        dense = slice(self.level_count, None)
        weighted = replace(self, level_weights=self.level_weights * weights)
        level_diagonal = np.bincount(self.level_codes, weighted.level_weights * self.level_weights)
        gram[np.diag_indices(self.level_count)] = level_diagonal
        gram[levels, dense] = weighted._multiply_levels_transposed(self.dense_columns)
        gram[dense, levels] = gram[levels, dense].T
        dense_count = self.rank - self.level_count
        batch_size = max(_GRAM_BATCH_VALUES // (dense_count + 1), _MIN_GRAM_BATCH_ROWS)
        for start in range(0, len(weights), batch_size):
            raise_if_cancelled()
            rows = slice(start, start + batch_size)
            batch = self.dense_columns[rows] * np.sqrt(weights[rows, None])
            gram[dense, dense] += batch.T @ batch
        gram.flat[:: len(gram) + 1] += ridge
        return gram

    def solve(self, gram: Floats, right_hand_side: Floats) -> Floats:
        """Solve a system from `compute_gram` by the Schur complement of its diagonal block."""
        levels = slice(self.level_count)
        dense = slice(self.level_count, None)
        diagonal = gram.diagonal()[levels]
        cross_block = gram[levels, dense]
        multipliers = cross_block.T / diagonal
        schur_complement = gram[dense, dense] - multipliers @ cross_block
        reduced_side = right_hand_side[dense] - multipliers @ right_hand_side[levels]
        dense_solution = np.linalg.solve(schur_complement, reduced_side)
        level_solution = (right_hand_side[levels] - cross_block @ dense_solution) / diagonal
        return np.concatenate([level_solution, dense_solution])

    def sum_by_group(self, group_codes: Indices) -> Floats:
        """Sum the rows of B within each of the `group_codes` 0, 1, ..."""
        cell_codes = group_codes * self.level_count + self.level_codes
        cell_count = (group_codes.max() + 1) * self.level_count
        level_sums = np.bincount(cell_codes, self.level_weights, cell_count)
        dense_sums = sum_by_group(group_codes, self.dense_columns)
        return np.hstack([level_sums.reshape(-1, self.level_count), dense_sums])

    def toarray(self) -> Floats:
        """Return B as a dense matrix."""
        matrix = np.zeros((len(self.level_codes), self.rank))
        matrix[np.arange(len(matrix)), self.level_codes] = self.level_weights
        matrix[:, self.level_count :] = self.dense_columns
        return matrix

    def _multiply_levels_transposed(self, values: Floats) -> Floats:
        if self.level_count == 1:
            return self.level_weights[None] @ values
        rows_first = np.moveaxis(values * self.level_weights[:, None], -2, 0)
        return np.moveaxis(sum_by_group(self.level_codes, rows_first), 0, -2)

    def _multiply_levels(self, coefficients: Floats) -> Floats:
        by_row = coefficients[..., self.level_codes, :] if self.level_count > 1 else coefficients
        return self.level_weights[:, None] * by_row
