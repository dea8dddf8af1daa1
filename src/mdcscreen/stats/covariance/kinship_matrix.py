"""The interface of a kinship matrix K, and its dense implementation."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.covariance.factors import CovarianceFactor, ExplicitFactor

# A variance below this fraction of the largest diagonal entry is float32 rounding error.
_MIN_RELATIVE_VARIANCE = 1e-6
# A full eigendecomposition is used up to this many rows per eigenvector, and Lanczos beyond.
_MAX_ROWS_PER_EIGENVECTOR = 4
# Two rows are identical below this squared distance in K, where unrelated rows have 2. It exceeds
# the rounding error of a float32 estimate.
MAX_IDENTICAL_DISTANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Kinship(ABC):
    """The similarity of the rows.

    Attributes
    ----------
    matrix
        The n-by-n matrix, which is K up to `scale`.
    sample
        An n-by-s sample of standardized columns, if exact products with P are too costly for all.
    column_count
        The number of columns that `matrix` was estimated from, or 0 if it was given.
    note
        Sentences for the summary, on how the matrix is used.
    """

    is_dense: ClassVar[bool] = True

    matrix: Any
    sample: Floats | None = None
    column_count: int = 0
    _: KW_ONLY
    note: str = ""

    @cached_property
    def scale(self) -> float:
        """The multiplier of `matrix` that gives the random effect unit variance among the rows."""
        diagonal = self.matrix.diagonal()
        variance = diagonal.mean(dtype=float) - self._compute_mean_entry()
        if not variance > _MIN_RELATIVE_VARIANCE * abs(diagonal).max():
            raise InputError(
                "`kinship` must be a covariance matrix, larger on its diagonal than off it; "
                "a matrix of distances is not supported"
            )
        return float(1 / variance)

    def multiply(self, vectors: Floats) -> Floats:
        """Multiply an n-by-k matrix by `matrix`."""
        return np.asarray(self.matrix @ vectors.astype(self.matrix.dtype))

    @abstractmethod
    def factorize(self, row_scale: Floats) -> CovarianceFactor | None:
        """Factorize I + S `matrix` S, with S = diag(`row_scale`). Return None if indefinite."""

    @abstractmethod
    def compute_norm(self) -> float:
        """Compute the Frobenius norm of `matrix`."""

    def compute_leading_eigenpairs(self, count: int, tolerance: float = 0) -> tuple[Floats, Floats]:
        """Return up to `count` leading eigenvalues of a dense `matrix`, ascending, and their axes.

        `tolerance` is the relative accuracy of Lanczos iteration; 0 is the machine's precision.
        """
        row_count = len(self.matrix)
        if row_count <= _MAX_ROWS_PER_EIGENVECTOR * count:
            eigenvalues, axes = np.linalg.eigh(self.matrix.astype(np.float64))
        else:
            from scipy.sparse.linalg import eigsh

            start = np.cos(np.arange(row_count))  # fixed, for reproducible results
            eigenvalues, axes = eigsh(self.matrix, count, which="LA", v0=start, tol=tolerance)
        return eigenvalues[-count:].astype(np.float64), axes[:, -count:].astype(np.float64)

    @cached_property
    def first_identical_rows(self) -> Indices:
        """For each row i, the first row k whose squared distance Kᵢᵢ + Kₖₖ - 2Kᵢₖ is zero."""
        diagonal = self.matrix.diagonal().copy()
        max_distance = MAX_IDENTICAL_DISTANCE / self.scale
        first_rows = np.empty(len(diagonal), np.intp)
        for row_index, similarities in enumerate(self.matrix):
            earlier = slice(row_index + 1)
            distances = diagonal[row_index] + diagonal[earlier] - 2 * similarities[earlier]
            first_rows[row_index] = np.argmax(np.abs(distances) < max_distance)
        return first_rows

    def _compute_mean_entry(self) -> float:
        return float(self.matrix.mean(dtype=float))


@dataclass(frozen=True, eq=False)
class DenseKinship(Kinship):
    """A kinship matrix in a NumPy array.

    Attributes
    ----------
    excluded_fraction
        The fraction of the columns that the estimate omits.
    """

    excluded_fraction: float = 0

    def compute_norm(self) -> float:
        return float(np.einsum("ik,ik", self.matrix, self.matrix, dtype=np.float64) ** 0.5)

    def factorize(self, row_scale: Floats) -> CovarianceFactor | None:
        from scipy.linalg.lapack import dpotrf, dtrtri

        covariance = build_covariance(self.matrix, row_scale)
        upper, error_code = dpotrf(covariance.T, overwrite_a=True)
        return None if error_code else ExplicitFactor(dtrtri(upper, overwrite_c=True)[0].T)


def build_covariance(matrix: Any, row_scale: Any) -> Any:
    """Build I + S `matrix` S in row-major order, in the dtype of `row_scale`."""
    if (row_scale == row_scale[0]).all():
        covariance = np.multiply(matrix, row_scale[:1] ** 2, order="C")
    else:
        covariance = np.multiply(matrix, row_scale, order="C")
        covariance *= row_scale[:, None]
    covariance.flat[:: len(covariance) + 1] += 1
    return covariance
