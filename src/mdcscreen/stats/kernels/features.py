"""Kernels of low rank: A = FF', where the columns of F are centered functions of the column x.

Q = r'Ar = |F'r|². If F is orthonormal, that is the sum of squares explained by least squares.
Fᵢ is row i of F, and d is the diagonal of A, with dᵢ = |Fᵢ|².
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.runs import Runs, compute_linear_sums, load_observed_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, where
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.sketch import Sketch, compute_feature_center, compute_power_traces


class FeatureKernel(Kernel):
    """F is `values` after centering: [tile, run, feature, lane], or [tile, run, lane] for one."""

    def __init__(self, runs: Runs, values: Floats) -> None:
        super().__init__(runs)
        tile_count, run_count, _ = runs.values.shape
        shape = (tile_count, run_count, -1, LANES)
        self.values = np.ascontiguousarray(values, np.float64).reshape(shape)

    def compute_statistic(self, target_count: int) -> Floats:
        scores = self.compute_products(target_count, []).terms
        return np.asarray(np.einsum("tkfl,tkfl->ktl", scores, scores)).reshape(target_count, -1)

    def compute_sums(self) -> KernelSums:
        grams, entry_sums = _compute_feature_sums(self.runs, self.values)
        fields = [compute_power_traces(grams), entry_sums, self.runs.observed_counts.ravel()]
        return KernelSums.from_array(np.vstack(fields))

    def compute_sketch(self) -> Sketch:
        return Sketch(self.values)


class LinearKernel(FeatureKernel):
    """A = xx', the kernel of Pearson's correlation."""

    def __init__(self, runs: Runs) -> None:
        super().__init__(runs, runs.values)

    def compute_statistic(self, target_count: int) -> Floats:
        scores = compute_linear_sums(self.runs, target_count)[2:]
        return np.square(scores).reshape(target_count, -1)

    def compute_sums(self) -> KernelSums:
        central_sums = _compute_central_power_sums(self.runs)
        return KernelSums.from_central_power_sums(central_sums, self.runs.observed_counts.ravel())

    def compute_sketch(self) -> Sketch:
        return Sketch(self.values, linear_coefficients=np.ones_like(self.values[:, 0]))


@compiled
def _compute_central_power_sums(runs: Runs) -> Floats:
    """Compute Σ xʲ of each centered column for j = 2, 3, 4 and 6, as [j, column]."""
    tile_count, run_count, _ = runs.values.shape
    features = runs.values.reshape(tile_count, run_count, 1, LANES)
    sums = np.empty((4, tile_count * LANES))
    for tile_index in range(tile_count):
        origin, mean = compute_feature_center(runs, features, tile_index, 0)
        m2 = m3 = m4 = m6 = broadcast_scalar(0)
        for i in range(run_count):
            size = load_observed_run_sizes(runs, tile_index, i)
            x = where(size > 0, load(runs.values, (tile_index, i)) - origin - mean, 0)
            square = x * x
            weighted_square = size * square
            m2 += weighted_square
            m3 += weighted_square * x
            m4 += weighted_square * square
            m6 += weighted_square * square * square
        for index, total in enumerate((m2, m3, m4, m6)):
            store(sums, (index, tile_index * LANES), total)
    return sums


@compiled
def _compute_feature_sums(runs: Runs, values: Floats) -> tuple[Floats, Floats]:
    """Compute F'F, and the five fields of `KernelSums` that follow the traces.

    Σ dᵢ Aᵢₖ² = ⟨F'F, F' diag(d) F⟩, Σ Aᵢₖ³ = |Σ Fᵢ⊗Fᵢ⊗Fᵢ|² and d'Ad = |F'd|².
    """
    tile_count, run_count, rank, _ = values.shape
    grams = np.empty((tile_count, rank, rank, LANES))
    entry_sums = np.empty((5, tile_count * LANES))
    features = allocate_tiles(rank, run_count)
    workspace = allocate_tiles(2, run_count)
    diagonal = workspace[0]
    pair_products = workspace[1]
    for tile_index in range(tile_count):
        for a in range(rank):
            origin, mean = compute_feature_center(runs, values, tile_index, a)
            for i in range(run_count):
                is_observed = load_observed_run_sizes(runs, tile_index, i) > 0
                x = where(is_observed, load(values, (tile_index, i, a)) - origin - mean, 0)
                store(features, (a, i), x)
                store(diagonal, i, x * x + (load(diagonal, i) if a else broadcast_scalar(0)))
        diagonal_squares = diagonal_cubes = broadcast_scalar(0)
        weighted_squares = cubes = diagonal_form = broadcast_scalar(0)
        for a in range(rank):
            for b in range(a + 1):
                gram_entry = weighted_entry = broadcast_scalar(0)
                for i in range(run_count):
                    size = load_observed_run_sizes(runs, tile_index, i)
                    product = size * load(features, (a, i)) * load(features, (b, i))
                    gram_entry += product
                    weighted_entry += product * load(diagonal, i)
                    store(pair_products, i, product)
                store(grams, (tile_index, a, b), gram_entry)
                store(grams, (tile_index, b, a), gram_entry)
                weighted_squares += (1 if a == b else 2) * gram_entry * weighted_entry
                for c in range(b + 1):
                    tensor_entry = broadcast_scalar(0)
                    for i in range(run_count):
                        tensor_entry += load(pair_products, i) * load(features, (c, i))
                    multiplicity = 1 if a == c else 3 if a == b or b == c else 6
                    cubes += multiplicity * tensor_entry * tensor_entry
            diagonal_score = broadcast_scalar(0)  # entry a of F'd
            for i in range(run_count):
                x = load(features, (a, i))
                d = load(diagonal, i)
                product = load_observed_run_sizes(runs, tile_index, i) * x * d
                diagonal_score += product
                diagonal_squares += product * x
                diagonal_cubes += product * x * d
            diagonal_form += diagonal_score * diagonal_score
        fields = (diagonal_squares, diagonal_cubes, weighted_squares, cubes, diagonal_form)
        for field_index, field in enumerate(fields):
            store(entry_sums, (field_index, tile_index * LANES), field)
    return grams, entry_sums
