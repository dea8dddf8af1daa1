"""An n-by-n distance matrix Δ, computed in bands of rows so that memory stays linear in n.

With row means mᵢ and grand mean m, its kernel is Aᵢₖ = mᵢ + mₖ - m - Δᵢₖ, which is positive
semidefinite for Euclidean distances. U-centering (Székely and Rizzo 2014) uses other offsets and a
zero diagonal, so that inner products of two such matrices are unbiased.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mdcscreen.data.limits import PAIRWISE_ROWS
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, sqrt
from mdcscreen.numerics.tiles import to_tiles

Band = tuple[Indices, Floats]  # row indices, and those rows of the matrix

# Entries per band: 1 MB, to stay in the CPU cache.
_DEFAULT_BAND_SIZE = 2**17
# Overrides the band size at large n, since pairs of rows within a band estimate tr A³ and tr A⁴.
_MIN_BAND_ROW_COUNT = 32
# `_compute_distances` is unrolled over this many rows.
_UNROLLED_ROW_COUNT = 4


class DistanceMatrix:
    """A symmetric matrix with a zero diagonal, any of whose rows `compute_rows` returns.

    Attributes
    ----------
    row_means
        Of Δ.
    diagonal
        Of the kernel A.
    """

    def __init__(
        self, compute_rows: Callable[[Indices], Floats], row_count: int, band_size: int
    ) -> None:
        PAIRWISE_ROWS.check(row_count, "the data")
        self.row_count = row_count
        self._compute_rows = compute_rows
        # Bands are interleaved, so that each is representative even if the rows are sorted.
        band_count = -(-row_count // max(band_size // row_count, _MIN_BAND_ROW_COUNT))
        self._band_indices = [np.arange(k, row_count, band_count) for k in range(band_count)]
        # A matrix of a single band is cached.
        self._cached_distances = compute_rows(self._band_indices[0]) if band_count == 1 else None
        self._cached_kernel: Band | None = None
        self.row_means = np.empty(row_count)
        for row_indices, band in self._iterate_distance_bands():
            self.row_means[row_indices] = np.einsum("ik->i", band) / row_count
        self.diagonal = 2 * self.row_means - float(self.row_means.sum()) / row_count

    @staticmethod
    def from_points(
        points: Floats, metric: str = "euclidean", band_size: int = _DEFAULT_BAND_SIZE
    ) -> DistanceMatrix:
        """Take the distances between the rows of `points`: "euclidean" or "sqeuclidean"."""
        tiles = to_tiles(points.T).values
        row_count = len(points)

        def compute_rows(row_indices: Indices) -> Floats:
            shape = (len(row_indices) + _UNROLLED_ROW_COUNT - 1, len(tiles) * LANES)
            distances = allocate_pooled_array(shape, np.float64)
            is_full_matrix = len(row_indices) == row_count
            _compute_distances(
                tiles, row_indices, is_full_matrix, metric == "sqeuclidean", distances
            )
            return distances[: len(row_indices), :row_count]

        return DistanceMatrix(compute_rows, row_count, band_size)

    def iterate_kernel_bands(self) -> Iterator[Band]:
        """Yield the bands of the kernel A."""
        if self._cached_kernel:
            yield self._cached_kernel
            return
        offsets = self.diagonal / 2
        for row_indices, band in self._iterate_distance_bands():
            kernel_band = allocate_pooled_array(band.shape, np.float64)
            _double_center(band, offsets, row_indices, kernel_band)
            if self._cached_distances is not None:
                self._cached_kernel = (row_indices, kernel_band)
            yield row_indices, kernel_band

    def multiply_kernel(self, vectors: Floats) -> Floats:
        """Multiply each row of `vectors` by the kernel A."""
        products = np.empty(vectors.shape)
        for row_indices, band in self.iterate_kernel_bands():
            products[:, row_indices] = vectors @ band.T
        return products

    def iterate_u_centered_bands(self) -> Iterator[Band]:
        """Yield the bands of the U-centered distances."""
        offsets = compute_u_centering_offsets(self.row_means, self.row_count)
        for row_indices, band in self._iterate_distance_bands():
            centered = band - offsets - offsets[row_indices, None]
            centered[np.arange(len(row_indices)), row_indices] = 0
            yield row_indices, centered

    def _iterate_distance_bands(self) -> Iterator[Band]:
        for row_indices in self._band_indices:
            raise_if_cancelled()
            cached = self._cached_distances
            yield row_indices, self._compute_rows(row_indices) if cached is None else cached


@compiled
def _compute_distances(
    tiles: Floats, row_indices: Indices, is_full_matrix: bool, is_squared: bool, distances: Floats
) -> None:
    """Compare four points at a time with a tile of points. A full matrix is half mirrored."""
    last = len(row_indices) - 1
    for start in range(0, len(row_indices), _UNROLLED_ROW_COUNT):
        index0 = row_indices[start]
        index1 = row_indices[min(start + 1, last)]
        index2 = row_indices[min(start + 2, last)]
        index3 = row_indices[min(start + 3, last)]
        point0 = tiles[index0 // LANES, :, index0 % LANES]
        point1 = tiles[index1 // LANES, :, index1 % LANES]
        point2 = tiles[index2 // LANES, :, index2 % LANES]
        point3 = tiles[index3 // LANES, :, index3 % LANES]
        for tile_index in range(start // LANES + 1 if is_full_matrix else len(tiles)):
            sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0)
            for axis in range(tiles.shape[1]):
                coordinates = load(tiles, (tile_index, axis))
                difference0 = coordinates - point0[axis]
                difference1 = coordinates - point1[axis]
                difference2 = coordinates - point2[axis]
                difference3 = coordinates - point3[axis]
                sum0 += difference0 * difference0
                sum1 += difference1 * difference1
                sum2 += difference2 * difference2
                sum3 += difference3 * difference3
            for offset, square_sum in enumerate((sum0, sum1, sum2, sum3)):
                distance = square_sum if is_squared else sqrt(square_sum)
                store(distances, (start + offset, tile_index * LANES), distance)
    for i in range(len(row_indices) if is_full_matrix else 0):
        for k in range(i // LANES * LANES):
            distances[k, i] = distances[i, k]


@compiled
def _double_center(
    band: Floats, offsets: Floats, row_indices: Indices, kernel_band: Floats
) -> None:
    for i in range(len(row_indices)):
        for k in range(len(offsets)):
            kernel_band[i, k] = offsets[k] - band[i, k] + offsets[row_indices[i]]


def compute_mean_distances(columns: Floats) -> Floats:
    """Compute each value's mean distance to the non-missing values of its column, by sorting."""
    order = np.argsort(columns, axis=0)
    sorted_values = np.take_along_axis(columns, order, axis=0) - np.fmin.reduce(columns)
    observed_counts = np.sum(~np.isnan(sorted_values), axis=0)
    cumulative_sums = np.nancumsum(sorted_values, axis=0)
    ranks = np.arange(1, len(columns) + 1)[:, None]
    sums = (2 * ranks - observed_counts) * sorted_values + cumulative_sums[-1] - 2 * cumulative_sums
    mean_distances = np.empty_like(columns)
    np.put_along_axis(mean_distances, order, sums / observed_counts, axis=0)
    return mean_distances


def compute_u_centering_offsets(row_means: Floats, row_count: Floats | int) -> Floats:
    """Compute the offsets o for which Δᵢₖ - oᵢ - oₖ is U-centered; 0 where `row_means` is NaN."""
    half_grand_term = np.nansum(row_means, axis=0) / (2 * (row_count - 1))
    offsets: Floats = (row_means - half_grand_term) * row_count / (row_count - 2)
    return np.nan_to_num(offsets)
