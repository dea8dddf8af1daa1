import numpy as np
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose
from scipy import stats

import mdcscreen as ms

ROW_COUNT = 400
CODINGS = {
    "additive": [0, 1, 2],
    "dominant": [0, 1, 1],
    "recessive": [0, 0, 1],
    "overdominant": [0, 1, 0],
}


def draw_response(rng, kind, predictor):
    """Return y and the further options of `screen`."""
    row_count = len(predictor)
    if kind == "classes":
        return np.where(predictor + rng.logistic(size=row_count) > 1, "case", "control"), {}
    if kind == "times":
        times = rng.exponential(size=row_count) * np.exp(-predictor)
        return np.minimum(times, 1), {"event": times < 1}
    y = predictor + rng.normal(size=row_count)
    options = {
        "numbers": {},
        "covariates": {"covariates": rng.normal(size=(row_count, 2))},
        "subjects": {"subjects": np.arange(row_count) // 2},
        "kinship": {"kinship": np.kron(np.eye(row_count // 2), [[1, 0.5], [0.5, 1]])},
    }[kind]
    if kind in ("subjects", "kinship"):
        y += np.repeat(rng.normal(size=row_count // 2), 2)
    return y, options


KINDS = ["numbers", "covariates", "classes", "times", "subjects", "kinship"]


@pytest.mark.parametrize("method", ["mdc", "omnibus"])
@pytest.mark.parametrize("kind", KINDS)
def test_pvalue_linear_is_that_of_sis(rng, method, kind):
    X = rng.normal(size=(120, 30))
    y, options = draw_response(rng, kind, X[:, 0] + X[:, 1] ** 2)
    X[rng.random(X.shape) < 0.02] = np.nan
    table = ms.screen(X, y, method=method, pvalues=True, **options).to_frame().sort_index()
    expected = ms.screen(X, y, method="sis", pvalues=True, **options).pvalues
    assert_allclose(table["pvalue_linear"], expected, rtol=1e-6)


def test_fields_are_given_only_where_they_apply(rng):
    X = rng.normal(size=(90, 20))
    assert "pvalue_linear" not in ms.screen(X, X[:, 0]).to_dict()
    assert "pvalue_nonlinear" not in ms.screen(X, X[:, 0], pvalues=True).to_dict()
    labels = np.digitize(X[:, 0] ** 2 + rng.normal(size=90) / 9, [0.2, 1]).astype(str)
    table = ms.screen(X, labels, method="omnibus", keep=2).to_frame()
    assert table[["pvalue_linear", "pvalue_dispersion"]].isna().all(axis=None)
    assert table["pvalue_nonlinear"].notna().tolist() == table["selected"].tolist()
    assert table["pvalue_nonlinear"][0] < 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_a_line_is_told_from_a_curve(rng, kind):
    X = rng.normal(size=(ROW_COUNT, 2))
    y, options = draw_response(rng, kind, 1.5 * X[:, 0] + X[:, 1] ** 2)
    X[:9] = np.nan
    table = ms.screen(X, y, method="omnibus", **options).to_frame().sort_index()
    assert table["pvalue_nonlinear"][0] > 1e-3
    assert table["pvalue_nonlinear"][1] < 1e-4


def test_a_change_of_variance_is_told_from_one_of_the_mean(rng):
    x = rng.normal(size=ROW_COUNT)
    noise = rng.normal(size=ROW_COUNT)
    Y = np.column_stack([3 * x + noise, 3 * x**2 + noise, np.exp(x / 2) * noise])
    table = ms.screen_each(x[:, None], Y, method="omnibus").to_frame()
    assert (table["pvalue_linear"] < 1e-4).tolist() == [True, False, False]
    assert (table["pvalue_nonlinear"] < 1e-3).tolist() == [False, True, False]
    assert (table["pvalue_dispersion"] < 1e-3).tolist() == [False, False, True]


def test_dominance_is_close_to_its_t_test(rng):
    copies = rng.binomial(2, 0.4, 3000)
    y = copies + 0.2 * (copies == 1) + rng.normal(size=3000)
    design = np.column_stack([np.ones(3000), copies, copies == 1])
    coefficients, (squares,), *_ = np.linalg.lstsq(design, y)
    t = coefficients[2] / np.sqrt(squares / 2997 * np.linalg.inv(design.T @ design)[2, 2])
    table = ms.screen(copies[:, None], y, method="omnibus").to_dict()
    assert_allclose(np.log(table["pvalue_nonlinear"]), np.log(2 * stats.t.sf(t, 2997)), rtol=0.1)


@pytest.mark.parametrize("kind", ["numbers", "classes", "times"])
@pytest.mark.parametrize("sign", [1, -1])
def test_modes_of_inheritance(rng, tmp_path, kind, sign):
    copies = rng.binomial(2, 0.45, (4000, 5))
    to_bed(tmp_path / "set.bed", copies.astype("int8"))
    data = ms.read(tmp_path / "set.bed")
    for index, (mode, coding) in enumerate(CODINGS.items()):
        y, options = draw_response(rng, kind, sign * 0.8 * np.take(coding, copies[:, index]))
        assert ms.screen(data, y, keep=1, **options).to_dict()["shape"][0] == mode
