"""The kernel of a group of columns: the double-centered negative distances between its rows.

Points in several dimensions have no sorted order, so every sum over A takes quadratic time. The
sketch is Nyström's approximation FF' = AW (W'AW)⁻¹ W'A, for a few trial vectors W.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import load
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, reduce_sum
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.distance_matrix import DistanceMatrix
from mdcscreen.stats.kernels.sketch import Sketch

# The trial vectors are heuristics that trade time against the size of A - FF'. They are principal
# components, the pairwise products of the leading ones, and their hinges |z - knot|, with the knots
# in standard deviations. The outer knots apply to the first component only.
_MAX_COMPONENT_COUNT = 32
_LEADING_COMPONENT_COUNT = 3
_INNER_KNOTS = np.array([[-0.8], [0], [0.8]])
_OUTER_KNOTS = np.array([[-1.6], [1.6]])
# Eigenvalues of a Gram matrix below this fraction of the largest are rounding errors.
EIGENVALUE_TOLERANCE = 1e-10


class BaseGroupKernel(Kernel):
    """The kernels of several groups, each given by its centered n-by-m `points`.

    `runs` has one column per group, whose first runs are the rows of its points, in the same order.
    """

    has_numeric_values = False

    def __init__(self, runs: Runs, points: Sequence[Floats]) -> None:
        super().__init__(runs)
        self.points = points
        # Padding lanes repeat the last group.
        self._group_by_column = np.minimum(np.arange(runs.observed_counts.size), len(points) - 1)

    def compute_statistic(self, target_count: int) -> Floats:
        statistics = np.empty((target_count, len(self.points)))
        for j, points in enumerate(self.points):
            row_indices = self.runs.sum_indices[j // LANES, : len(points), j % LANES]
            targets = self.runs.sums[:target_count].take(row_indices, axis=1)
            statistics[:, j] = self._compute_group_statistic(j, targets)
        return statistics.take(self._group_by_column, axis=1)

    def compute_sketch(self) -> Sketch:
        features = list(map(self._compute_group_features, range(len(self.points))))
        padded = np.zeros((len(features), self.runs.values.shape[1], features[0].shape[1]))
        for j, group_features in enumerate(features):
            padded[j, : len(group_features)] = group_features
        return Sketch(np.moveaxis(padded[self._group_by_column.reshape(-1, LANES)], 1, -1).copy())

    @abstractmethod
    def _compute_group_statistic(self, group_index: int, targets: Floats) -> Floats:
        """Compute r'Ar for each row r of `targets`."""

    @abstractmethod
    def _compute_group_features(self, group_index: int) -> Floats:
        """Compute the sketch as [row, feature], with as many features as for the other groups."""


class GroupKernel(BaseGroupKernel):
    """The kernel of distances. `count_sketch_components` must be the same for all the groups."""

    def __init__(self, runs: Runs, points: Sequence[Floats], metric: str) -> None:
        super().__init__(runs, points)
        self.distances = [DistanceMatrix.from_points(group, metric) for group in points]

    def compute_sums(self) -> KernelSums:
        band_sums = [
            sum(compute_band_sums(*band, matrix.diagonal) for band in matrix.iterate_kernel_bands())
            for matrix in self.distances
        ]
        return finalize_band_sums(np.array(band_sums).T).take_columns(self._group_by_column)

    def _compute_group_statistic(self, group_index: int, targets: Floats) -> Floats:
        products = self.distances[group_index].multiply_kernel(targets)
        return np.asarray((products * targets).sum(axis=1))

    def _compute_group_features(self, group_index: int) -> Floats:
        return _compute_nystrom_features(self.points[group_index], self.distances[group_index])


def count_sketch_components(points: Floats) -> int:
    """Count the principal components among the trial vectors of a group's sketch."""
    return min(*points.shape, _MAX_COMPONENT_COUNT)


def _compute_nystrom_features(points: Floats, distances: DistanceMatrix) -> Floats:
    """Compute F as [row, feature]."""
    left_vectors = np.linalg.svd(points, full_matrices=False)[0]
    components = left_vectors[:, : count_sketch_components(points)].T
    leading = components[:_LEADING_COMPONENT_COUNT] * np.sqrt(len(points))
    pair_count = len(leading) * (len(leading) - 1) // 2
    pair_products = (leading * np.roll(leading, 1, axis=0))[:pair_count]
    inner_hinges = np.abs(leading[:, None] - _INNER_KNOTS).reshape(-1, len(points))
    outer_hinges = np.abs(leading[0] - _OUTER_KNOTS)
    trial_vectors = np.vstack([components, pair_products, inner_hinges, outer_hinges])
    kernel_products = distances.multiply_kernel(trial_vectors)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel_products @ trial_vectors.T)
    eigenvalues[eigenvalues <= EIGENVALUE_TOLERANCE * eigenvalues[-1]] = np.inf  # zero features
    return np.asarray(kernel_products.T @ (eigenvectors / np.sqrt(eigenvalues)))


def finalize_band_sums(band_sums: Floats) -> KernelSums:
    """Convert the total of `compute_band_sums` over all bands to `KernelSums`.

    Off its diagonal, A² is formed only for pairs of rows within a band. With several bands, tr A³
    and tr A⁴ are extrapolated from those pairs; they affect only the shape of the tail.
    """
    trace, square_trace, diagonal_part_4, *entry_sums = band_sums[:8]
    off_diagonal_part_3, off_diagonal_part_4, pair_count, row_count = band_sums[8:]
    _, _, weighted_squares, _, _ = entry_sums
    pair_fraction = pair_count / (row_count * (row_count - 1))
    cube_trace = weighted_squares + off_diagonal_part_3 / pair_fraction
    fourth_power_trace = diagonal_part_4 + off_diagonal_part_4 / pair_fraction
    fields = [trace, square_trace, cube_trace, fourth_power_trace, *entry_sums, row_count]
    return KernelSums.from_array(np.array(fields))


@compiled
def compute_band_sums(row_indices: Indices, band: Floats, diagonal: Floats) -> Floats:
    """Sum over the `band` of a symmetric matrix A that holds its rows `row_indices`.

    With S = A², the entries are Σ Aᵢᵢ, Σ Sᵢᵢ, Σ Sᵢᵢ², the five fields of `KernelSums` that follow
    the traces, Σ Sᵢₖ Aᵢₖ and Σ Sᵢₖ² over the band's pairs i ≠ k, and the counts of pairs and rows.
    """
    sums = np.zeros(12)
    last = len(row_indices) - 1
    off_diagonal_part_3 = off_diagonal_part_4 = 0.0
    for i in range(0, len(row_indices), 2):
        h = min(i + 1, last)
        has_second_row = h - i
        for k in range(0, i, 2):
            s00, s01, s10, s11 = _multiply_row_pairs(band, i, h, k, k + 1)
            left = row_indices[k]
            right = row_indices[k + 1]
            off_diagonal_part_3 += s00 * band[i, left] + s01 * band[i, right]
            off_diagonal_part_3 += has_second_row * (s10 * band[h, left] + s11 * band[h, right])
            off_diagonal_part_4 += s00 * s00 + s01 * s01 + has_second_row * (s10 * s10 + s11 * s11)
        s00, s01, _, s11 = _multiply_row_pairs(band, i, h, i, h)
        off_diagonal_part_3 += has_second_row * s01 * band[h, row_indices[i]]
        off_diagonal_part_4 += has_second_row * s01 * s01
        for row in range(i, h + 1):
            s = s00 if row == i else s11
            d = diagonal[row_indices[row]]
            cubes, diagonal_product = _sum_cubes_and_products(band[row], diagonal)
            fields = (d, s, s * s, d * d, d**3, d * s, cubes, d * diagonal_product)
            for field_index in range(8):
                sums[field_index] += fields[field_index]
    sums[8] = 2 * off_diagonal_part_3
    sums[9] = 2 * off_diagonal_part_4
    sums[10] = len(row_indices) * last
    sums[11] = len(row_indices)
    return sums


@inlined
def _sum_cubes_and_products(row: Floats, diagonal: Floats) -> tuple[float, float]:
    """Compute Σ row³ and Σ row × diagonal."""
    vectorized_count = len(row) - len(row) % LANES
    cube_lanes = product_lanes = broadcast_scalar(0)
    for k in range(0, vectorized_count, LANES):
        x = load(row, k)
        cube_lanes += x * x * x
        product_lanes += x * load(diagonal, k)
    cube_sum = reduce_sum(cube_lanes)
    product_sum = reduce_sum(product_lanes)
    for k in range(vectorized_count, len(row)):
        cube_sum += row[k] ** 3
        product_sum += row[k] * diagonal[k]
    return cube_sum, product_sum


@inlined
def _multiply_row_pairs(
    band: Floats, a: int, b: int, c: int, d: int
) -> tuple[float, float, float, float]:
    """Compute the dot products of rows a and b with rows c and d, which uses each load twice."""
    vectorized_count = band.shape[1] - band.shape[1] % LANES
    ac_lanes = ad_lanes = bc_lanes = bd_lanes = broadcast_scalar(0)
    for k in range(0, vectorized_count, LANES):
        row_a = load(band, (a, k))
        row_b = load(band, (b, k))
        row_c = load(band, (c, k))
        row_d = load(band, (d, k))
        ac_lanes += row_a * row_c
        ad_lanes += row_a * row_d
        bc_lanes += row_b * row_c
        bd_lanes += row_b * row_d
    ac = reduce_sum(ac_lanes)
    ad = reduce_sum(ad_lanes)
    bc = reduce_sum(bc_lanes)
    bd = reduce_sum(bd_lanes)
    for k in range(vectorized_count, band.shape[1]):
        ac += band[a, k] * band[c, k]
        ad += band[a, k] * band[d, k]
        bc += band[b, k] * band[c, k]
        bd += band[b, k] * band[d, k]
    return ac, ad, bc, bd
