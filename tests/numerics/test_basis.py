import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mdcscreen.numerics.basis import Basis


@given(st.integers(1, 9), st.integers(0, 4), st.integers(0, 99))
def test_basis_operations_match_the_dense_matrix(level_count, dense_count, seed):
    rng = np.random.default_rng(seed)
    level_codes = np.arange(30) % level_count
    dense_columns = rng.normal(size=(30, dense_count))
    weights = rng.uniform(0.1, 2, 30)
    basis = Basis.from_columns(dense_columns, level_codes).scale_rows(weights)
    B = np.c_[np.eye(level_count)[level_codes], dense_columns] * weights[:, None]
    assert_allclose(basis.toarray(), B)
    assert_allclose(basis.leverages, np.diag(B @ B.T))
    assert_allclose(basis.compute_gram(weights), B.T * weights @ B, atol=1e-12)
    assert_allclose(basis.sum_by_group(np.arange(30) // 7), np.eye(5)[np.arange(30) // 7].T @ B)
    assert_allclose(
        basis.solve(basis.compute_gram(weights), B.T * weights @ B[:, -1]),
        np.eye(basis.rank)[-1],
        atol=1e-9,
    )
    for shape in (30,), (30, 2), (3, 30, 2):
        values = rng.normal(size=shape)
        assert_allclose(basis.multiply_transposed(values), B.T @ values, atol=1e-12)
        assert_allclose(basis.multiply(B.T @ values), B @ B.T @ values, atol=1e-10)
        expected_residuals = values - B @ np.linalg.pinv(B) @ values
        assert_allclose(basis.orthonormalize().residualize(values), expected_residuals, atol=1e-10)


def test_orthonormalize_drops_collinear_columns(rng):
    level_codes = np.arange(40) % 5
    z = rng.normal(size=40)
    dense_columns = np.c_[z, rng.normal(size=5)[level_codes], z + 0.1 * level_codes]
    basis = Basis.from_columns(dense_columns, level_codes).scale_rows(rng.uniform(0.1, 2, 40))
    assert basis.orthonormalize().rank == 6
