"""The tail of Q for normal errors, against the beta distribution of R²."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mdcscreen.numerics.special import compute_chi_square_quantiles
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.tails.permutation import EigenvalueMoments
from mdcscreen.stats.tails.spherical import SphericalTail


@pytest.mark.parametrize(("direction_count", "df_resid"), [(1, 12), (3, 12), (1, 200), (30, 120)])
def test_a_projection_has_the_beta_tail(direction_count, df_resid):
    pvalues = np.array([1e-3, 1e-6, 1e-9])
    r_squared = stats.beta(direction_count / 2, (df_resid - direction_count) / 2).isf(pvalues)
    traces = np.full((4, 3), float(direction_count))
    spectrum = EigenvalueMoments.from_traces(traces, np.full(3, float(df_resid)))
    tail = SphericalTail.from_moments(spectrum, KernelSums.from_array(np.ones((10, 3))))
    assert_allclose(tail.compute_log_sf(r_squared), np.log(pvalues), rtol=0.03)


def test_chi_square_quantiles_invert_the_tail():
    chi_squares = np.array([0.01, 1, 10, 100, 800, 1e4, 1e6])
    log_pvalues = np.log(2) + stats.norm.logsf(np.sqrt(chi_squares))
    assert_allclose(compute_chi_square_quantiles(log_pvalues), chi_squares, rtol=1e-6)
