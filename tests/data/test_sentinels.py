"""Numbers that stand for a missing value are refused, and ordinary data is not."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import mdcscreen as ms
from mdcscreen.cli import main

SHAPE = (60, 300)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("code", [-999, 9999, -9999.9, -32768])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_one_distant_code_is_refused(rng, code, dtype, method):
    X = rng.normal(size=SHAPE).astype(dtype)
    X[7, 211] = code
    with pytest.raises(ms.InputError, match=rf"'x211' contains {code}.*missing_values"):
        ms.screen(X, rng.normal(size=len(X)), method=method)


@pytest.mark.parametrize(
    "run",
    [
        lambda X, y: ms.screen(X, y, pvalues=True),
        lambda X, y: ms.screen(X, y, method="adaptive"),
        lambda X, y: ms.screen(X, y, feature_groups=np.arange(X.shape[1]) // 100),
        lambda X, y: ms.screen(sparse.csc_array(X), y),
        lambda X, y: ms.screen_each(X, np.column_stack([y, -y])),
        lambda X, y: ms.screen_each(X[:, :3], X),
        lambda X, y: ms.screen(X[:, :3], X[:, 211]),
        lambda X, y: ms.screen(X[:, :3], y, covariates=X[:, 211]),
        lambda X, y: ms.stability(X, y, draws=2),
    ],
)
def test_every_entry_point_refuses(rng, run):
    X = rng.normal(size=SHAPE)
    X[7, 211] = -999
    with pytest.raises(ms.InputError, match="contains -999"):
        run(X, rng.normal(size=len(X)))


@pytest.mark.parametrize(("code", "dtype"), [(-1, "i1"), (-1, "f8"), (-127, "i1"), (9, "u1")])
def test_code_among_genotypes_is_refused(rng, code, dtype):
    X = rng.binomial(2, 0.3, SHAPE)
    X[rng.random(SHAPE) < 0.01] = code
    with pytest.raises(ms.InputError, match=f"contains {code},.* from 0 to 2"):
        ms.screen(X.astype(dtype), rng.normal(size=len(X)))


def test_two_codes_in_one_column_do_not_hide_each_other(rng):
    X = rng.integers(18, 90, SHAPE)
    X[:2, 5] = 998, 999
    with pytest.raises(ms.InputError, match="'x5' contains 999"):
        ms.screen(X, rng.normal(size=len(X)))


@pytest.mark.parametrize("is_file", [False, True])
def test_code_can_be_marked_as_missing_or_as_real(rng, tmp_path, is_file):
    X = rng.binomial(2, 0.4, (60, 5)).astype(float)
    X[:9, 2] = -1
    y = rng.normal(size=60)
    source = tmp_path / "genotypes.csv" if is_file else X
    if is_file:
        np.savetxt(source, X, "%d", ",", header="a,b,c,d,e", comments="")
    with pytest.raises(ms.InputError, match=r"contains -1.*missing_values"):
        ms.screen(ms.read(source), y)
    as_missing = ms.screen(ms.read(source, missing_values=[-1]), y)
    np.testing.assert_allclose(as_missing.scores, ms.screen(np.where(X < 0, np.nan, X), y).scores)
    as_real = ms.screen(ms.read(source, missing_values=[]), y)
    np.testing.assert_allclose(as_real.scores, ms.screen(X + 1, y).scores)


ORDINARY_TABLES = {
    "centered genotypes": lambda rng: rng.integers(-1, 2, SHAPE),
    "signs beside genotypes": lambda rng: rng.integers(0, 3, SHAPE) - np.arange(SHAPE[1]) % 2,
    "copy numbers": lambda rng: np.rint(rng.normal(0, 0.7, SHAPE)).clip(-2, 2),
    "scale from -1 to 3": lambda rng: rng.binomial(4, 0.4, SHAPE) - 1,
    "rounded z scores": lambda rng: rng.normal(size=SHAPE).round(1),
    "rounded differences": lambda rng: rng.normal(25, 12, SHAPE).round(),
    "log counts": lambda rng: np.log2(rng.poisson(2, SHAPE) + 0.5),
    "rounded Cauchy": lambda rng: rng.standard_cauchy((20, 5000)).round(),
    "heavy-tailed counts": lambda rng: rng.zipf(2, (20, 5000)) - 1,
    "two values": lambda rng: 999 * rng.integers(0, 2, SHAPE),
    "range that ends at a code": lambda rng: rng.integers(-99, 100, SHAPE),
}


@pytest.mark.parametrize("name", ORDINARY_TABLES)
def test_ordinary_values_are_scored(rng, name):
    X = ORDINARY_TABLES[name](rng)
    assert len(ms.screen(X, rng.normal(size=len(X))).scores) == X.shape[1]


def test_hypothesis_tests_refuse_a_sentinel(rng, tmp_path):
    X = rng.normal(size=(60, 4))
    X[:5, 2] = -999
    with pytest.raises(ms.InputError, match="'x2' contains -999"):
        ms.joint_test(X, X[:, 0])
    path = tmp_path / "codes.csv"
    np.savetxt(path, X, delimiter=",", header="y,a,b,c", comments="")
    arguments = ["test", str(path), "--target", "y", "--column"]
    assert "'b' contains -999" in CliRunner().invoke(main, [*arguments, "b"]).output
    assert CliRunner().invoke(main, [*arguments, "a"]).exit_code == 0
