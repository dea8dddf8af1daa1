"""The method in docs/architecture.md, which defines only its kernel, works with every option."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mdcscreen as ms
from mdcscreen import methods

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def register_parabola(monkeypatch):
    namespace = {}
    exec(re.search(r"## Add a method.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    monkeypatch.setattr(methods, "Parabola", namespace["Parabola"], raising=False)
    monkeypatch.setitem(methods.METHODS, "parabola", "methods:Parabola")


RNG = np.random.default_rng(0)
X = RNG.binomial(2, 0.3, (300, 20))
Z = RNG.normal(size=300)
Y = 2 * (X[:, 7] == 1) + Z + RNG.normal(size=300)
OPTIONS = {
    "plain": {},
    "quantiles": {"tau": [0.3, 0.7]},
    "classes": {"y": np.digitize(Y, [0, 2]), "classes": True},
    "several responses": {"y": np.c_[Y, Z]},
    "censored": {"y": np.exp(Y), "event": Z < 1},
    "covariates": {"covariates": Z, "pvalues": True},
    "FDR": {"keep": ms.FDR(0.05)},
    "mean null": {"keep": ms.FDR(0.05), "null": "mean"},
    "noise floor": {"keep": ms.NoiseFloor(0.1), "rng": 0},
    "groups": {"feature_groups": np.arange(20), "pvalues": True},
    "iterate": {"iterate": True},
    "subjects": {"subjects": np.arange(300) // 3, "pvalues": True},
    "kinship": {"kinship": np.kron(np.eye(100), np.ones((3, 3))), "pvalues": True},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_selects_the_causal_column_in_dense_sparse_and_packed_data(options):
    dense, *others = (
        ms.screen(matrix, **{"y": Y, "method": "parabola"} | options)
        for matrix in (X * 1.0, sparse.csc_array(X), X.astype(np.int8))
    )
    assert dense.selected[0] == 7
    for other in others:
        assert_allclose(other.scores, dense.scores, rtol=1e-6, atol=1e-12)


def test_supports_categorical_columns():
    result = ms.screen(pd.DataFrame(X).astype("category"), Y, method="parabola", keep=ms.FDR(0.01))
    assert list(result.selected) == [7]
