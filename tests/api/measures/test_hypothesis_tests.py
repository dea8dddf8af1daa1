"""`mdd_test`, `joint_test` and their command."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse

import mdcscreen as ms
from mdcscreen.api.measures import joint
from mdcscreen.cli.test import test as command


def apply_u_centering(matrix):
    n = len(matrix)
    sums = matrix.sum(axis=0)
    centered = matrix - (sums + sums[:, None]) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(centered, 0)
    return centered


def compute_joint_statistic(X, y):
    n = len(y)
    g = np.zeros((len(y), len(y)))
    for x in X.T:
        if len(rows := np.flatnonzero(~np.isnan(x))) >= 5:
            g[np.ix_(rows, rows)] += apply_u_centering(np.abs(x[rows, None] - x[rows]))
    products = g * apply_u_centering((y[:, None] - y) ** 2 / 2)
    s = np.sqrt(np.sum(products**2) / (n * (n - 1) * ((n - 3) / (n - 1)) ** 4))
    return np.sqrt(n * (n - 1) / 2) * products.sum() / (n * (n - 3)) / s


@pytest.mark.parametrize("columns", [1, 3])
def test_the_statistic_and_pvalue_are_those_of_the_plain_bootstrap(columns, rng):
    x = rng.normal(size=(150, columns))
    y = rng.normal(size=150) * (1 + np.abs(x[:, 0]) / 2)
    a = np.linalg.norm(x[:, None] - x, axis=2)
    centered_y = y - y.mean()
    resampled = rng.choice([-1, 1], (9999, 150)) * centered_y
    resampled -= resampled.mean(axis=1, keepdims=True)
    verdict = ms.mdd_test(x, y, rng=0, draws=9999)
    assert verdict.statistic == pytest.approx(
        -(centered_y @ a @ centered_y) / 150 / (a.mean() * y.var())
    )
    expected_pvalue = np.mean((resampled @ a * resampled).sum(1) <= centered_y @ a @ centered_y)
    assert expected_pvalue > 0.2  # so the analytic correction does not apply
    assert verdict.pvalue == pytest.approx(expected_pvalue, abs=0.03)


def test_univariate_and_multivariate_resampling_agree(rng):
    x = np.sort(rng.normal(size=60))
    y = rng.normal(size=(60, 2))
    padded = np.column_stack([x, np.zeros(60)])
    assert_allclose(ms.mdd_test(padded, y, rng=1), ms.mdd_test(x, y, rng=1), rtol=0.05)


def test_pvalues_are_reproducible_multiples_of_the_resolution(rng):
    x, y = rng.normal(size=(2, 80))
    assert ms.mdd_test(x, y, rng=5) == ms.mdd_test(x, y, rng=5)
    assert len({ms.mdd_test(x, y, rng=seed).pvalue for seed in range(10)}) > 1
    assert ms.mdd_test(x, x + y / 9, rng=0).pvalue == 1 / 1000
    assert ms.mdd_test(x, x + y / 9, rng=0, draws=19).pvalue == 1 / 20
    assert ms.mdd_test(np.full(80, 0.1), y) == (0, 1)


def test_the_level_holds_when_the_variance_depends_on_x(rng):
    x, errors = rng.normal(size=(2, 600, 100))
    pvalues = np.array(
        [ms.mdd_test(a, a * a * e, rng=rng).pvalue for a, e in zip(x, errors, strict=True)]
    )
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.07


def test_the_level_holds_for_a_rare_value_and_a_quantile(rng):
    # Eight carriers often all lie below the 0.9 quantile, which is unlikely under random signs.
    x = np.arange(100) < 8
    pvalues = [ms.mdd_test(x, rng.normal(size=100), 0.9, rng).pvalue for _ in range(200)]
    assert np.mean(np.array(pvalues) <= 0.05) < 0.07


def test_a_quantile_is_tested_through_its_indicator(rng):
    x = rng.normal(size=91)
    y = np.exp(x) * rng.normal(size=91)
    verdict = ms.mdd_test(x, y, tau=0.7, rng=0)
    assert verdict.statistic == pytest.approx(ms.mdd_test(x, y > np.sort(y)[63]).statistic)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 1}, "`tau`"),
        ({"draws": 0}, "`draws`"),
        ({"rng": "a"}, "`rng`"),
        ({"y": [3] * 9}, "constant"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.mdd_test(**{"x": range(9), "y": range(9)} | options)


def test_the_joint_statistic_matches_r(reference):
    data = pd.read_csv(reference / "small.csv").drop(columns=["z", "y2"])
    expected = json.loads((reference / "small_measures.json").read_text())["joint test y | x1..x6"]
    assert ms.joint_test(data, "y").statistic == pytest.approx(expected["statistic"], rel=1e-9)


@pytest.mark.parametrize("band_values", [2**22, 1])
def test_the_joint_test_takes_missing_values_and_any_number_of_bands(band_values, rng, monkeypatch):
    monkeypatch.setattr(joint, "_BAND_VALUES", band_values)
    X = rng.poisson(2, (71, 1003)) * 1.0
    y = rng.normal(size=71)
    X[:, :20][rng.random((71, 20)) < 0.3] = np.nan
    X[4:, 20] = np.nan
    assert ms.joint_test(X, y).statistic == pytest.approx(compute_joint_statistic(X, y))


def test_joint_test_is_invariant_to_storage_and_common_scale(rng):
    X = rng.poisson(0.3, (40, 30))
    y = rng.normal(size=40)
    for other in sparse.csr_array(X), X.astype(np.int8), X * 1e-170, X * 1e170, X + 10**9:
        assert_allclose(ms.joint_test(other, y), ms.joint_test(X, y))
    assert ms.joint_test(X * 0, y) == (0, 1)


def test_the_joint_test_holds_its_level_under_unequal_variances(rng):
    samples = (rng.normal(size=(50, 100)) for _ in range(400))
    pvalues = [ms.joint_test(X, X[:, 0] * rng.normal(size=50)).pvalue for X in samples]
    assert 0.02 < np.mean(np.array(pvalues) <= 0.05) < 0.09


@pytest.mark.parametrize("columns", [1, 20])
def test_joint_pvalue_matches_permutations_for_few_or_correlated_columns(columns, rng):
    X = rng.normal(size=(80, 1)) + rng.normal(size=(80, columns)) / 2
    y = rng.normal(size=80)
    y += (0.3 - np.polyfit(X.mean(axis=1), y, 1)[0]) * X.mean(axis=1)
    g = sum(apply_u_centering(np.abs(x[:, None] - x)) for x in X.T)
    permuted = rng.permuted(np.tile(y, (20_000, 1)), axis=1)
    expected = np.mean((permuted @ g * permuted).sum(axis=1) <= y @ g @ y)
    assert 1e-4 < expected < 0.05
    assert 0.7 * expected < ms.joint_test(X, y).pvalue < 5 * expected


@pytest.mark.parametrize(("cell", "message"), [(np.inf, "'b' is infinite"), ("u", "'b' is not")])
def test_joint_test_error_names_the_invalid_column(cell, message):
    frame = pd.DataFrame({"a": range(8), "b": [cell, cell * 2, cell * 3, cell] * 2})
    with pytest.raises(ms.InputError, match=message):
        ms.joint_test(frame, np.arange(8.0))


@pytest.mark.parametrize(
    ("families", "chromosome", "message"), [("aabbccdd", 1, "family IDs"), ("abcdefgh", "X", "sex")]
)
def test_file_with_families_or_default_covariates_is_rejected(
    families, chromosome, message, tmp_path
):
    samples = (f"{family} s{i} 0 0 {1 + i % 2} {i * 1.5}\n" for i, family in enumerate(families))
    (tmp_path / "set.fam").write_text("".join(samples))
    (tmp_path / "set.bim").write_text(f"{chromosome}\trs1\t0\t10\tA\tG\n")
    (tmp_path / "set.bed").write_bytes(b"\x6c\x1b\x01\xe3\x8f")
    with pytest.raises(ms.InputError, match=message):
        ms.joint_test(ms.read(tmp_path / "set.bed"), "phenotype")
    command_line = [str(tmp_path / "set.bed"), "--column", "rs1"]
    assert message in str(CliRunner().invoke(command, command_line).exception)


def run_command(reference, *arguments):
    command_line = [str(reference / "small.csv"), "-t", "y", "--exclude", "z,y2", *arguments]
    return CliRunner().invoke(command, command_line)


def test_the_command_prints_what_the_functions_return(reference):
    data = pd.read_csv(reference / "small.csv")
    for arguments, expected in [
        ([], ms.joint_test(data.iloc[:, :6], data.y)),
        (["--tau", "0.5"], ms.joint_test(data.iloc[:, :6], data.y, tau=0.5)),
        (["--column", "x1", "--seed", "1"], ms.mdd_test(data.x1, data.y, rng=1)),
        (
            ["--column", "x1,x4", "--tau", "0.75", "--seed", "1", "--draws", "99"],
            ms.mdd_test(data[["x1", "x4"]], data.y, 0.75, 1, draws=99),
        ),
    ]:
        tokens = run_command(reference, *arguments).stdout.split()
        assert tokens[:2] == ["statistic", "pvalue"]
        assert_allclose(np.array(tokens[2:], float), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "y"], "is the response"),
        (["--column", "x11"], "did you mean"),
        (["--column", "x4", "--categorical", "x4"], "holds labels"),
        (["--draws", "9"], "need `column`"),
    ],
)
def test_command_rejects_invalid_arguments(reference, arguments, message):
    assert message in str(run_command(reference, *arguments).exception)
