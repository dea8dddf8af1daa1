"""The design matrices X of a batch of regressions that share one response.

Coefficients are indexed [fit, term] and row quantities [fit, row]. There are two layouts: many fits
with a few dense terms each, and one fit whose factor may have thousands of levels. Both pad the
rows to a multiple of `LANES`. A padding row, or a row that a fit excludes, is zero in X.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, reduce_sum

# Rows per pass over all pairs of terms, so that the terms stay in the CPU cache.
_GRAM_CHUNK_ROW_COUNT = 512


class DesignMatrix(ABC):
    """The products with X that logistic and Cox regression need."""

    coefficient_shape: tuple[int, int]  # (fit count, term count)
    is_included: Array  # [fit, row]

    @abstractmethod
    def multiply(self, coefficients: Floats) -> Floats:
        """Compute Xβ."""

    @abstractmethod
    def multiply_transposed(self, values: Floats) -> Floats:
        """Compute X'v."""

    @abstractmethod
    def compute_gram(self, weights: Floats, ridge: float = 0.0) -> Floats:
        """Compute X'WX + `ridge` I, as [fit, term, term]."""

    @abstractmethod
    def solve(self, gram: Floats, right_side: Floats) -> Floats:
        """Solve `gram` β = `right_side`, for a result of `compute_gram`."""

    @abstractmethod
    def bound_predictor(self, coefficients: Floats) -> Floats:
        """Compute an upper bound on max |Xβ| for each fit."""

    @abstractmethod
    def to_array(self) -> Floats:
        """Return X as [fit, term, row]."""

    def sum_weighted_cubes(self, weights: Floats, covariance: Floats) -> Floats:
        """Compute Σᵢ wᵢ (xᵢ'Cxᵢ) xᵢ, where xᵢ is row i of X and C is `covariance`."""
        sums = np.empty(self.coefficient_shape)
        _sum_weighted_cubes(self.to_array(), weights, covariance, sums)
        return sums


class DenseDesignMatrix(DesignMatrix):
    """A [fit, term, row] array. A fit excludes the rows where its last term is NaN."""

    def __init__(self, terms: Floats) -> None:
        fit_count, term_count, row_count = terms.shape
        self.coefficient_shape = (fit_count, term_count)
        is_missing = np.isnan(terms[:, -1])
        self.is_included = pad_rows(~is_missing)
        self._terms = allocate_pooled_array(
            (fit_count, term_count, self.is_included.shape[1]), np.float64
        )
        self._terms[..., :row_count] = terms
        self._terms[..., row_count:] = 0
        self._terms[..., :row_count].mT[is_missing] = 0
        self._max_magnitudes = np.maximum(self._terms.max(axis=2), -self._terms.min(axis=2))

    def multiply(self, coefficients: Floats) -> Floats:
        products = allocate_pooled_array(self.is_included.shape, np.float64)
        np.matmul(coefficients[:, None], self._terms, out=products[:, None])
        return products

    def multiply_transposed(self, values: Floats) -> Floats:
        return np.asarray(np.matvec(self._terms, values))

    def compute_gram(self, weights: Floats, ridge: float = 0.0) -> Floats:
        fit_count, term_count = self.coefficient_shape
        gram = np.tile(ridge * np.eye(term_count), (fit_count, 1, 1))
        _add_gram(self._terms, weights, gram)
        return gram

    def solve(self, gram: Floats, right_side: Floats) -> Floats:
        return np.asarray(np.linalg.solve(gram, right_side[..., None])[..., 0], np.float64)

    def bound_predictor(self, coefficients: Floats) -> Floats:
        return np.asarray((np.abs(coefficients) * self._max_magnitudes).sum(axis=1))

    def to_array(self) -> Floats:
        return self._terms


class FactorDesignMatrix(DesignMatrix):
    """One fit on a `Basis`. Only `to_array` forms a matrix of rows by levels."""

    def __init__(self, basis: Basis) -> None:
        self.coefficient_shape = (1, basis.rank)
        self.is_included = pad_rows(np.ones((1, len(basis.level_codes)), bool))
        self._basis = replace(
            basis,
            level_codes=pad_rows(basis.level_codes),
            level_weights=pad_rows(basis.level_weights),
            dense_columns=pad_rows(basis.dense_columns.T).T,
        )

    def multiply(self, coefficients: Floats) -> Floats:
        return self._basis.multiply(coefficients[0])[None]

    def multiply_transposed(self, values: Floats) -> Floats:
        return self._basis.multiply_transposed(values[0])[None]

    def compute_gram(self, weights: Floats, ridge: float = 0.0) -> Floats:
        return self._basis.compute_gram(weights[0], ridge=ridge)[None]

    def solve(self, gram: Floats, right_side: Floats) -> Floats:
        return self._basis.solve(gram[0], right_side[0])[None]

    def bound_predictor(self, coefficients: Floats) -> Floats:
        return np.asarray(np.abs(self.multiply(coefficients)).max(axis=1))

    def to_array(self) -> Floats:
        return np.ascontiguousarray(self._basis.toarray().T)[None]


def create_design_matrix(terms: Basis | Floats, row_order: Indices | None = None) -> DesignMatrix:
    """Wrap a `Basis` or a [fit, term, row] array, with its rows in `row_order` if given."""
    if isinstance(terms, Basis):
        return FactorDesignMatrix(terms if row_order is None else terms.take(row_order))
    return DenseDesignMatrix(terms if row_order is None else terms.take(row_order, axis=2))


def pad_rows(values: Array) -> Array:
    """Append zeros along the last axis of `values`, up to a multiple of `LANES`."""
    *leading_shape, row_count = values.shape
    padded = np.zeros((*leading_shape, row_count + -row_count % LANES), values.dtype)
    padded[..., :row_count] = values
    return padded


@compiled
def _add_gram(terms: Floats, weights: Floats, gram: Floats) -> None:
    fit_count, term_count, row_count = terms.shape
    for fit in range(fit_count):
        for start in range(0, row_count, _GRAM_CHUNK_ROW_COUNT):
            stop = min(start + _GRAM_CHUNK_ROW_COUNT, row_count)
            for a in range(term_count):
                for b in range(a + 1):
                    total = broadcast_scalar(0.0)
                    for i in range(start, stop, LANES):
                        weighted = load(weights, (fit, i)) * load(terms, (fit, a, i))
                        total += weighted * load(terms, (fit, b, i))
                    gram[fit, a, b] += reduce_sum(total)
                    gram[fit, b, a] = gram[fit, a, b]


@compiled
def _sum_weighted_cubes(terms: Floats, weights: Floats, covariance: Floats, sums: Floats) -> None:
    fit_count, term_count, row_count = terms.shape
    for fit in range(fit_count):
        lane_sums = np.zeros((term_count, LANES))
        for i in range(0, row_count, LANES):
            half_form = broadcast_scalar(0.0)  # xᵢ'Cxᵢ / 2, from the lower triangle of C
            for a in range(term_count):
                row_sum = covariance[fit, a, a] / 2 * load(terms, (fit, a, i))
                for b in range(a):
                    row_sum += covariance[fit, a, b] * load(terms, (fit, b, i))
                half_form += row_sum * load(terms, (fit, a, i))
            multiplier = 2 * half_form * load(weights, (fit, i))
            for a in range(term_count):
                store(lane_sums, a, load(lane_sums, a) + multiplier * load(terms, (fit, a, i)))
        for a in range(term_count):
            sums[fit, a] = reduce_sum(load(lane_sums, a))
