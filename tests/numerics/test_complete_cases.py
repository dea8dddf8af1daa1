"""Complete-case least squares by downdating, against `numpy.linalg.lstsq`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mdcscreen.numerics.arrays import Genotypes
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block, GenotypeBlock
from mdcscreen.numerics.complete_cases import residualize_complete_cases
from mdcscreen.numerics.genotypes import pack_genotypes


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(0, 11), st.floats(0, 0.8))
def test_residuals_and_ranks_are_those_of_least_squares(
    seed, level_count, term_count, missing_rate
):
    rng = np.random.default_rng(seed)
    dense_columns = rng.normal(size=(40, term_count))
    dense_columns[3:, :1] = 0  # a term that a column can lose entirely
    basis = Basis.from_columns(dense_columns, np.arange(40) % level_count).orthonormalize()
    is_observed = rng.random((3, 40)) >= missing_rate
    vectors = rng.normal(size=(3, 2, 40)) * is_observed[:, None]
    residuals, ranks = residualize_complete_cases(basis, is_observed, vectors)
    for rows, original, actual, rank in zip(is_observed, vectors, residuals, ranks, strict=True):
        terms = basis.toarray() * rows[:, None]
        coefficients, _, expected_rank, _ = np.linalg.lstsq(terms, original.T, rcond=1e-7)
        assert_allclose(actual.T, original.T - terms @ coefficients, atol=1e-6)
        assert rank == expected_rank


def test_packed_genotypes_list_the_same_missing_rows_as_dense_values(rng):
    counts = rng.choice(np.array([0, 1, 2, -127], np.int8), (150, 11))
    genotypes, _ = pack_genotypes(counts.view(Genotypes))
    dense_block = Block.from_array(np.where(counts < 0, np.nan, counts))
    for starts, row_indices in GenotypeBlock(genotypes).missing_rows, dense_block.missing_rows:
        for index, column in enumerate(counts.T):
            listed = np.sort(row_indices[starts[index] : starts[index + 1]])
            assert_array_equal(listed, np.flatnonzero(column < 0))
