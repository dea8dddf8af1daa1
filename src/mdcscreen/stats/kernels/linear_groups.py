"""The linear kernel of a group of columns: A = XX', for its centered n-by-m points X.

Every sum over A follows from products with X, in time that is linear in n.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.runs import Runs
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.groups import EIGENVALUE_TOLERANCE, BaseGroupKernel

# The sketch holds this many principal components. A heuristic: its cost is quadratic.
_MAX_SKETCH_RANK = 64
# Σ Aᵢₖ³ takes O(nm³) time from X, or O(nm) for each row of A. If both m² and n exceed this number
# of rows, it is estimated from that many. The sum affects only the skewness of the null
# distribution, so the value is a heuristic that trades time against its precision.
_MAX_CUBED_ROW_COUNT = 4096
_BAND_VALUES = 2**18  # entries of A that are held at once


class LinearGroupKernel(BaseGroupKernel):
    """`count_linear_features` must be the same for all the groups."""

    def __init__(self, runs: Runs, points: Sequence[Floats]) -> None:
        super().__init__(runs, list(map(_reduce_to_square, points)))

    @classmethod
    def create_projection(cls, runs: Runs, points: Sequence[Floats]) -> Self:
        """Create the kernel for which Q is the sum of squares that least squares explains.

        A wide group is projected on its first n / 2 principal components, which leaves residuals.
        """
        return cls(runs, list(map(_compute_orthonormal_basis, points)))

    def compute_sums(self) -> KernelSums:
        sums = KernelSums.from_array(
            np.transpose(list(map(compute_linear_kernel_sums, self.points)))
        )
        return sums.take_columns(self._group_by_column)

    def _compute_group_statistic(self, group_index: int, targets: Floats) -> Floats:
        return np.asarray(np.square(targets @ self.points[group_index]).sum(axis=1))

    def _compute_group_features(self, group_index: int) -> Floats:
        points = self.points[group_index]
        return _compute_principal_components(points, count_linear_features(points))


def count_linear_features(points: Floats) -> int:
    """Count the features of the sketch of a group's linear kernel."""
    return min(*points.shape, _MAX_SKETCH_RANK)


def _reduce_to_square(points: Floats) -> Floats:
    """Return points with the same kernel and at most n columns. If X' = QR, then XX' = R'R."""
    row_count, column_count = points.shape
    return points if column_count <= row_count else np.linalg.qr(points.T, mode="r").T


def _compute_principal_components(points: Floats, count: int) -> Floats:
    """Compute the first `count` principal components, as [row, component]."""
    _, eigenvectors = np.linalg.eigh(points.T @ points)
    return np.asarray(points @ eigenvectors[:, ::-1][:, :count])


def _compute_orthonormal_basis(points: Floats) -> Floats:
    """Normalize the principal components. Those beyond the rank, or beyond n / 2, become 0."""
    components = _compute_principal_components(_reduce_to_square(points), min(points.shape))
    eigenvalues = np.square(components).sum(axis=0)
    eigenvalues[eigenvalues <= EIGENVALUE_TOLERANCE * eigenvalues[0]] = np.inf
    eigenvalues[len(points) // 2 :] = np.inf
    return np.asarray(components / np.sqrt(eigenvalues))


def compute_linear_kernel_sums(points: Floats) -> Floats:
    """Compute the fields of `KernelSums` for centered `points`. X'X has A's nonzero eigenvalues."""
    gram = points.T @ points
    squared_gram = gram @ gram
    diagonal = np.einsum("ia,ia->i", points, points)
    squared_diagonal = diagonal * diagonal
    diagonal_products = diagonal @ points
    fields = [
        gram.trace(),
        squared_gram.trace(),
        np.vdot(squared_gram, gram),
        np.vdot(squared_gram, squared_gram),
        squared_diagonal.sum(),
        squared_diagonal @ diagonal,
        np.vdot(gram, points.T * diagonal @ points),
        _sum_cubes(points, diagonal),
        diagonal_products @ diagonal_products,
        len(points),
    ]
    return np.array(fields)


def _sum_cubes(points: Floats, diagonal: Floats) -> float:
    """Compute Σ Aᵢₖ³, as |Σ Xᵢ⊗Xᵢ⊗Xᵢ|² or from rows of A, whichever takes less time."""
    row_count, column_count = points.shape
    sample_size = min(row_count, _MAX_CUBED_ROW_COUNT)
    if column_count**2 <= sample_size:
        return sum(float(np.square(points.T * column @ points).sum()) for column in points.T)
    # Even steps in the order of the diagonal give a stratified sample, whatever the rows' order.
    positions = (2 * np.arange(sample_size) + 1) * row_count // (2 * sample_size)
    sample_indices = np.argsort(diagonal, kind="stable")[positions]
    band_height = _BAND_VALUES // row_count + 1
    sample_cubes = 0.0
    for start in range(0, sample_size, band_height):
        raise_if_cancelled()
        band = points[sample_indices[start : start + band_height]] @ points.T
        sample_cubes += np.vdot(band * band, band)
    diagonal_cubes = diagonal**3
    off_diagonal_cubes = sample_cubes - diagonal_cubes[sample_indices].sum()
    return float(diagonal_cubes.sum() + off_diagonal_cubes * row_count / sample_size)
