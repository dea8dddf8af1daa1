"""With NUMBA_DISABLE_JIT=1, compiled functions run as plain Python and their bounds are checked."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import mdcscreen as ms
from mdcscreen.numerics.simd import plain


def compute_outputs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(37, 11))
    y = X[:, 0] ** 2 + rng.normal(size=37)
    sparse = scipy.sparse.csc_array(X * (X > 0.7))
    X[::5, 1] = np.nan
    X[:, 2] = rng.integers(0, 3, 37)
    outputs = [ms.screen(X, y, method=name).scores for name in ("mdc", "sis", "dc", "sirs", "nis")]
    outputs += [ms.screen(X, y, method="qasis", tau=0.6).scores, ms.screen(sparse, y).scores]
    outputs += [ms.screen(X, y, pvalues=True).pvalues]
    X[:, 3] = np.sign(X[:, 3]) + 1e-14 * X[:, 3]  # short keys collide
    return np.array([*outputs, ms.screen(X, y).scores])


def test_plain_python_matches_compiled_code(tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path / "plain.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "plain.npy"), compute_outputs(), rtol=1e-8)


@pytest.mark.parametrize("index", [-1, 3, (0, 1), (0, -1)])
def test_bounds_are_checked(index):
    with pytest.raises(IndexError):
        plain.load(np.zeros((3, 8)), index)


if __name__ == "__main__":
    np.save(sys.argv[1], compute_outputs())
