"""Every kernel, on every kind of block, against its n-by-n matrix."""

import numpy as np
import pytest
from naive import double_center
from scipy import sparse
from scipy.spatial.distance import cdist

from mdcscreen.numerics.arrays import Genotypes
from mdcscreen.numerics.block import Block, GenotypeBlock, LabelBlock, SparseBlock
from mdcscreen.numerics.genotypes import pack_genotypes
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.kernels.features import FeatureKernel, LinearKernel
from mdcscreen.stats.kernels.groups import GroupKernel
from mdcscreen.stats.kernels.sketch import UNWEIGHTED

ROW_COUNT = 75
COLUMN_COUNT = 11


def create_dense_block(rng):
    X = rng.lognormal(size=(ROW_COUNT, COLUMN_COUNT)).round(1)
    X[:, 5:][rng.random((ROW_COUNT, COLUMN_COUNT - 5)) < 0.2] = np.nan
    return Block.from_array(X)


def create_sparse_block(rng):
    X = rng.integers(-2, 6, (ROW_COUNT, COLUMN_COUNT)) * (
        rng.random((ROW_COUNT, COLUMN_COUNT)) < 0.3
    )
    return SparseBlock(sparse.csc_array(X))


def create_genotype_block(rng, order="C"):
    X = rng.binomial(2, np.linspace(0.1, 0.9, COLUMN_COUNT), (2 * ROW_COUNT, COLUMN_COUNT)).astype(
        np.int8, order=order
    )
    X[:, 5:][rng.random((2 * ROW_COUNT, COLUMN_COUNT - 5)) < 0.1] = Genotypes.MISSING
    rows = rng.permutation(2 * ROW_COUNT)[:ROW_COUNT]
    packed, is_valid = pack_genotypes(X.view(Genotypes))
    assert is_valid.all()
    np.testing.assert_array_equal(packed[rows].unpack(), X[rows])
    return GenotypeBlock(packed[rows])


def create_label_block(rng):
    X = np.where(
        rng.random((ROW_COUNT, COLUMN_COUNT)) < 0.1,
        np.nan,
        rng.integers(0, 6, (ROW_COUNT, COLUMN_COUNT)) ** 2,
    )
    return LabelBlock(Block.from_array(X).tiles, COLUMN_COUNT)


def create_cubic_kernel(runs):
    return FeatureKernel(runs, np.stack([runs.values**k for k in (1, 2, 3)], axis=2))


def compute_equality_matrix(x):
    return 1.0 * (x[:, None] == x)


NUMERIC_KERNELS = [
    (DistanceKernel, lambda x: -np.abs(x[:, None] - x)),
    (LinearKernel, lambda x: np.outer(x, x)),
    (create_cubic_kernel, lambda x: sum(np.outer(x, x) ** k for k in (1, 2, 3))),
]
BLOCK_FACTORIES = (
    create_dense_block,
    create_sparse_block,
    create_genotype_block,
    lambda rng: create_genotype_block(rng, "F"),
)
CASES = [(block, *kernel) for block in BLOCK_FACTORIES for kernel in NUMERIC_KERNELS] + [
    (create_label_block, CategoricalKernel, compute_equality_matrix),
    (
        create_label_block,
        lambda runs: CategoricalKernel(runs, as_means=True),
        lambda x: compute_equality_matrix(x) / compute_equality_matrix(x).sum(axis=0),
    ),
]


def compute_reference_sums(A):
    d = A.diagonal()
    traces = [np.trace(np.linalg.matrix_power(A, k)) for k in (1, 2, 3, 4)]
    return [*traces, d @ d, np.sum(d**3), np.sum(d @ A**2), np.sum(A**3), d @ A @ d, len(A)]


def draw_row_vectors(rng):
    row_vectors = np.vstack([rng.normal(size=(10, ROW_COUNT)), rng.random(ROW_COUNT)])
    row_vectors[:2] -= row_vectors[:2].mean(axis=1, keepdims=True)
    return row_vectors


@pytest.mark.parametrize(("create_block", "create_kernel", "compute_matrix"), CASES)
def test_kernel_matches_its_explicit_matrix(rng, create_block, create_kernel, compute_matrix):
    block = create_block(rng)
    row_vectors = draw_row_vectors(rng)
    kernel = create_kernel(block.get_runs(row_vectors))
    sums = kernel.compute_sums()
    statistic = kernel.compute_statistic(2)
    products = kernel.compute_products(10, [UNWEIGHTED, 10])
    for j, x in enumerate((block.to_array() * block.flatten_lanes(block.scale)).T):
        rows = ~np.isnan(x)
        tile_index, lane = divmod(j, 8)
        A = double_center(compute_matrix(x[rows]))
        observed_vectors = row_vectors[:, rows]
        np.testing.assert_allclose(
            np.array(sums)[:, j], compute_reference_sums(A), rtol=1e-8, atol=1e-9
        )
        np.testing.assert_allclose(
            statistic[:, j], np.sum(observed_vectors[:2] @ A * observed_vectors[:2], axis=1)
        )
        (run_indices,) = block.compute_run_indices(kernel.runs, np.array([j]))
        assert ((run_indices >= 0) == rows).all()
        F = products.sketch.evaluate_features(kernel.runs, np.array([j]))[0, run_indices[rows]]
        F = F - F.mean(axis=0)
        np.testing.assert_allclose(
            products.terms[tile_index, :, :, lane], observed_vectors[:10] @ F, atol=1e-10
        )
        np.testing.assert_allclose(products.grams[0, tile_index, :, :, lane], F.T @ F, atol=1e-10)
        np.testing.assert_allclose(
            products.grams[1, tile_index, :, :, lane], F.T * observed_vectors[10] @ F, atol=1e-10
        )
        remainder_eigenvalues = np.linalg.eigvalsh(A - F @ F.T)
        is_exact = create_kernel is not DistanceKernel or len(np.unique(x[rows])) <= 3
        assert (
            -1e-9
            < remainder_eigenvalues[0]
            <= remainder_eigenvalues[-1]
            < (1e-9 if is_exact else 0.06 * np.trace(A))
        )
        if products.sketch.linear_coefficients is not None:
            linear_feature = F @ products.sketch.linear_coefficients[tile_index, :, lane]
            np.testing.assert_allclose(linear_feature, x[rows] - x[rows].mean(), atol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_group_kernel_matches_its_explicit_matrix(rng, metric):
    points = rng.normal(size=(ROW_COUNT, 4))
    row_vectors = draw_row_vectors(rng)
    points -= points.mean(axis=0)
    kernel = GroupKernel(
        Block.from_array(np.arange(ROW_COUNT)[:, None]).get_runs(row_vectors), [points], metric
    )
    A = double_center(-cdist(points, points, metric))
    np.testing.assert_allclose(np.array(kernel.compute_sums())[:, 0], compute_reference_sums(A))
    np.testing.assert_allclose(
        kernel.compute_statistic(1)[0, 0], row_vectors[0] @ A @ row_vectors[0]
    )
    F = kernel.compute_sketch().evaluate_features(kernel.runs, np.arange(1))[0]
    remainder_eigenvalues = np.linalg.eigvalsh(A - F @ F.T)
    assert -1e-9 < remainder_eigenvalues[0] <= remainder_eigenvalues[-1] < 0.06 * np.trace(A)
