"""Factorizations of a covariance V, and the precision matrix P that one of them implies.

A factor provides a triangular whitener L with L'L = V⁻¹. If Q is an orthonormal basis of the
whitened fixed terms, then P = L'(I - QQ')L.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.scaling import residualize
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.numerics.symmetric import SymmetricMatrix, expand_features

# Values per batch of expanded features. Wider batches make a triangular solve more efficient.
_BATCH_VALUES = 2**21


class Precision(Protocol):
    """The operations on P that a score test needs. `SymmetricMatrix` documents them."""

    def multiply(self, vectors: Floats) -> Floats: ...

    def compute_quadratic_forms(self, features: Floats, run_indices: Array) -> Floats: ...


class CovarianceFactor(ABC):
    """The whitener L."""

    @abstractmethod
    def whiten(self, vectors: Floats, transpose: bool = False) -> Floats:
        """Multiply a vector or an n-by-k matrix by L, or by L' if `transpose` is true."""

    @abstractmethod
    def compute_inverse_trace(self) -> float:
        """Compute tr V⁻¹, which is the sum of the squared entries of L."""


@dataclass(frozen=True, eq=False)
class ExplicitFactor(CovarianceFactor):
    """L itself, as a dense or a sparse array."""

    whitener: Any

    def whiten(self, vectors: Floats, transpose: bool = False) -> Floats:
        return np.asarray((self.whitener.T if transpose else self.whitener) @ vectors)

    def compute_inverse_trace(self) -> float:
        entries = self.whitener if isinstance(self.whitener, np.ndarray) else self.whitener.data
        return float(np.vdot(entries, entries))


@dataclass(frozen=True, eq=False)
class CholeskyFactor(CovarianceFactor):
    """The column-major float32 matrix `upper` with V = U'U. It costs a quarter of a float64 L."""

    upper: Array

    def whiten(self, vectors: Floats, transpose: bool = False) -> Floats:
        from scipy.linalg.blas import strsm

        # Solving from the right, (Lx)' = x'U⁻¹, needs no transposed copy of row-major vectors.
        rows = vectors.reshape(len(vectors), -1).astype(np.float32, order="C").T
        solved = strsm(1.0, self.upper, rows, side=1, trans_a=transpose, overwrite_b=True)
        return np.asarray(solved.T, np.float64).reshape(vectors.shape)

    def compute_inverse_trace(self) -> float:
        from scipy.linalg.lapack import strtri

        whitener = strtri(self.upper)[0].T
        return float(np.vecdot(whitener, whitener).sum(dtype=np.float64))


@dataclass(frozen=True, eq=False)
class FactoredPrecision:
    """The matrix R L'(I - QQ')L R, where Q is `whitened_terms` and R = diag(`row_scale`)."""

    factor: CovarianceFactor
    whitened_terms: Floats
    row_scale: Floats

    def multiply(self, vectors: Floats) -> Floats:
        """Return the product with a vector or an n-by-k matrix."""
        whitened = self.factor.whiten((vectors.T * self.row_scale).T)
        product = self.factor.whiten(residualize(whitened, self.whitened_terms), transpose=True)
        return np.asarray((product.T * self.row_scale).T)

    def compute_quadratic_forms(self, features: Floats, run_indices: Array) -> Floats:
        """Compute F'PF for each column, as `SymmetricMatrix.compute_quadratic_forms` does."""
        column_count, _, rank = features.shape
        row_count = len(self.row_scale)
        forms = np.empty((column_count, rank, rank))
        batch_size = max(_BATCH_VALUES // (LANES * rank * row_count), 1) * LANES
        for start in range(0, column_count, batch_size):
            raise_if_cancelled()
            batch = slice(start, start + batch_size)
            tiles = expand_features(np.ascontiguousarray(features[batch]), run_indices[batch])
            tiles = tiles.reshape(-1, rank, row_count, LANES)
            tile_indices, lanes = np.divmod(np.arange(len(forms[batch])), LANES)
            vectors = tiles[tile_indices, :, :, lanes].reshape(-1, row_count)
            vectors *= self.row_scale
            whitened = np.ascontiguousarray(self.factor.whiten(vectors.T).T)
            whitened -= whitened @ self.whitened_terms @ self.whitened_terms.T
            by_column = whitened.reshape(-1, rank, row_count)
            forms[batch] = np.vecdot(by_column[:, None], by_column[:, :, None])
        return forms

    def to_symmetric_matrix(self) -> SymmetricMatrix:
        """Multiply out a dense `ExplicitFactor`, which is overwritten."""
        from scipy.linalg import blas, lapack

        assert isinstance(self.factor, ExplicitFactor)
        downdate = self.factor.whiten(self.whitened_terms, transpose=True)
        inverse_upper = lapack.dlauum(self.factor.whitener.T, overwrite_c=True)[0]
        lower = blas.dsyrk(-1.0, downdate, 1.0, inverse_upper, overwrite_c=True).T
        lower *= self.row_scale
        lower *= self.row_scale[:, None]
        lower.flat[:: len(lower) + 1] /= 2
        return SymmetricMatrix(lower)
