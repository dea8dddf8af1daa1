import numpy as np
import pytest
from naive_splines import generate_difficult_columns
from scipy.interpolate import BSpline

from mdcscreen.numerics.splines import build_spline_basis


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("piece_count", [1, 2, 9])
def test_basis_matches_scipy(rng, piece_count, degree):
    for x in generate_difficult_columns(rng, 200).T:
        breakpoints = np.quantile(np.unique(x), np.linspace(0, 1, piece_count + 1))
        knots = np.pad(breakpoints, degree, "edge")
        grid = np.linspace(x.min(), x.max(), 50)
        for points in None, grid:
            expected = BSpline.design_matrix(
                x if points is None else points, knots, degree
            ).toarray()
            np.testing.assert_allclose(
                build_spline_basis(x, piece_count, degree, points), expected, atol=1e-11
            )


def test_basis_sums_to_one_for_values_one_ulp_apart():
    basis = build_spline_basis(1 + np.arange(3) * 2.0**-52, 9)
    np.testing.assert_allclose(basis.sum(axis=1), 1)
