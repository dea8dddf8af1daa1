"""`screen_interactions`: its cut-offs, its inputs, its refusals and its outputs."""

import pickle
from itertools import combinations

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from bed_reader import to_bed
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import mdcscreen as ms
from mdcscreen import plots
from mdcscreen.cli import main
from mdcscreen.engine.interactions import candidates, prefilter
from mdcscreen.results import interactions


def draw_data(rng, n=150, p=30):
    X = rng.normal(size=(n, p))
    return X, X[:, 3] * X[:, 8] + X[:, 5] + 0.7 * rng.normal(size=n)


def draw_frame(rng, n=240):
    """Draw every kind of column, with missing values."""
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    frame["snp"] = rng.binomial(2, 0.4, n)
    frame["sex"] = rng.choice(["f", "m"], n)
    frame["call"] = rng.choice(["AA", "AG", "GG"], n)
    frame["site"] = rng.choice(list("vwxyz"), n)
    frame["tissue"] = rng.choice(list("klmn"), n)
    frame["constant"] = 1.0
    signal = frame["a"] * (frame["site"] == "x") * 3
    return frame.mask(rng.random(frame.shape) < 0.02), signal.to_numpy()


def assert_same_table(result, expected):
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame(), rtol=1e-3)


@pytest.mark.parametrize("by", [None, "x8"])
def test_every_cutoff_selects_from_the_full_table(rng, by):
    X, y = draw_data(rng)
    X[:, 9:12] = X[:, [3]] + rng.normal(size=(150, 3))
    full = ms.screen_interactions(X, y, by, keep=1000)
    assert len(full) == full.tests == (29 if by else 435)
    assert full.pairs[0] == ("x3", "x8")
    assert_allclose(full.scores, -np.log10(full.pvalues))
    qvalues = stats.false_discovery_control(full.pvalues)
    for keep, count in [
        (None, int(150 / np.log(150))),
        (3, 3),
        (ms.Threshold(1.5), np.sum(full.scores >= 1.5)),
        (ms.PValue(0.01), np.sum(full.pvalues <= 0.01)),
        (ms.FDR(0.2), np.sum(qvalues <= 0.2)),
    ]:
        result = ms.screen_interactions(X, y, by, keep=keep)
        assert count > 1
        assert result.pairs == full.pairs[:count]
        assert_allclose(result.pvalues, full.pvalues[:count], rtol=1e-4)
    assert_allclose(result.qvalues, qvalues[:count], rtol=1e-4)


def test_panels_batches_and_threads_do_not_change_the_result(rng, monkeypatch):
    frame, signal = draw_frame(rng)
    y = signal + rng.normal(size=len(signal))
    expected = ms.screen_interactions(frame, y, keep=100)
    assert sorted(expected.pairs) == sorted(combinations(frame.columns[:-1], 2))
    assert expected.pairs[0] == ("a", "site")
    monkeypatch.setattr(prefilter, "MAX_PANEL_WIDTH", 3)
    monkeypatch.setattr(prefilter, "_TRIANGLE_STEP", 2)
    monkeypatch.setattr(candidates, "MAX_READ_VALUES", 3000)
    assert_same_table(ms.screen_interactions(frame, y, keep=100, n_jobs=3), expected)


@pytest.mark.parametrize("by", [None, "x2"])
@pytest.mark.parametrize(
    "convert", [np.int8, scipy.sparse.csr_array, lambda X: da.from_array(X, (100, 7))]
)
def test_storage_does_not_change_the_result(rng, convert, by):
    X = 1.0 * rng.binomial(2, 0.2, (300, 20))
    y = X[:, 1] * X[:, 2] + rng.normal(size=300)
    expected = ms.screen_interactions(X, y, by, keep=5)
    assert expected.pairs[0] == ("x1", "x2")
    assert_same_table(ms.screen_interactions(convert(X), y, by, keep=5), expected)


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-100, -3.0, 1e100]))
def test_pvalues_are_invariant_to_units_labels_and_row_order(seed, scale):
    rng = np.random.default_rng(seed)
    frame, signal = draw_frame(rng, 120)
    y = signal + rng.normal(size=120)
    expected = ms.screen_interactions(frame, y, "b", keep=10)
    changed = frame.assign(a=(frame["a"] + 7) * scale).replace({"AA": "TT", "v": "zz"})
    order = rng.permutation(120)
    result = ms.screen_interactions(changed.iloc[order], y[order] * scale, "b", keep=10)
    actual = dict(zip(result.pairs, result.pvalues, strict=True))
    assert_allclose([actual[pair] for pair in expected.pairs], expected.pvalues, rtol=0.05)


@pytest.mark.parametrize("by", [None, "a", "site"])
@pytest.mark.parametrize("kind", ["numbers", "classes", "times"])
def test_each_response_finds_a_categorical_interaction(rng, kind, by):
    frame, signal = draw_frame(rng, 500)
    z = rng.normal(size=500)
    y = signal + z + rng.logistic(size=500)
    options = {"event": rng.random(500) < 0.8} if kind == "times" else {}
    y = {"numbers": y, "classes": y > 0, "times": rng.exponential(np.exp(signal + z))}[kind]
    result = ms.screen_interactions(frame, y, by, covariates=z, keep=ms.FDR(0.01), **options)
    assert [set(pair) for pair in result.pairs] == [{"a", "site"}]
    row = result.to_frame().iloc[0]
    assert row["n"] == frame[["a", "site"]].notna().all(axis=1).sum()
    assert np.isnan(row["effect"])


def test_curved_product_needs_the_default_method(rng):
    X = rng.normal(size=(400, 20))
    y = 1.2 * X[:, 0] * np.abs(X[:, 1]) + rng.normal(size=400)
    assert ms.screen_interactions(X, y, keep=ms.PValue(1e-6)).pairs == [("x0", "x1")]
    assert not len(ms.screen_interactions(X, y, method="sis", keep=ms.PValue(1e-6)))


@pytest.mark.parametrize("name", ["two_way", "two_way_missing"])
def test_gametes_pair_is_the_only_discovery(shared, name):
    data = ms.read(shared / "data" / "gametes" / f"{name}.tsv.gz")
    result = ms.screen_interactions(data, data.names[-1], keep=ms.FDR(0.05))
    assert result.pairs == [tuple(name for name in data.names[:-1] if name[0] != "N")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 0.5}, "`tau` cannot be used with screen_interactions"),
        ({"method": "dc"}, "`method` 'dc' cannot"),
        ({"keep": ms.NoiseFloor()}, "NoiseFloor cut-off cannot"),
        ({"keep": "in_model"}, "'in_model' cannot be used with screen_interactions"),
        ({"null": "independence"}, "'independence' cannot"),
        ({"iterate": True}, "`iterate` cannot be used with screen_interactions"),
        ({"subjects": np.arange(150) // 2}, "`subjects` cannot"),
        ({"kinship": np.eye(150)}, "`kinship` cannot"),
        ({"feature_groups": np.arange(30) // 2}, "`feature_groups` cannot"),
        ({"y": np.arange(150) % 3, "classes": True}, "three or more classes cannot"),
        ({"y": ("x0", "x1")}, "several responses cannot"),
        ({"by": np.ones(150)}, "`by` 'by' is constant"),
        ({"by": ("x0", "x1")}, "`by` must be one variable"),
        ({"by": "x0", "y": "x0"}, "'x0' is named twice"),
        ({"X": np.ones((150, 1))}, "one column"),
        ({"X": np.where(np.eye(150, 30, 7), np.inf, np.tri(150, 30))}, "'x7' is infinite in row 0"),
        (
            {"X": scipy.sparse.csc_array((150, 10**6))},
            r"about [\d.]+ hours.* 499,999,500,000 pairs",
        ),
    ],
)
def test_refusal_names_its_cause(rng, options, message):
    X, y = draw_data(rng)
    with pytest.raises(ms.InputError, match=message):
        ms.screen_interactions(**{"X": X, "y": y} | options)


def test_families_are_refused_unless_they_are_declared_unrelated(rng, tmp_path):
    X = rng.binomial(2, 0.4, (200, 10)).astype(np.int8)
    y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=200)
    properties = {"fid": (np.arange(200) // 2 + 1).astype(str), "pheno": y.astype(str)}
    to_bed(tmp_path / "set.bed", X, properties=properties)
    data = ms.read(tmp_path / "set.bed")
    with pytest.raises(ms.InputError, match=r"family IDs \(--no-kinship"):
        ms.screen_interactions(data, None)
    table = ms.screen_interactions(data, None, kinship=False, keep=1).to_frame()
    assert table.loc[0, ["name", "other_name"]].tolist() == ["sid1", "sid2"]
    assert {"chromosome", "chromosome_of_other"} <= set(table)


@pytest.mark.parametrize("y", [np.arange(6.0), np.arange(6) % 2, np.arange(60.0)])
def test_too_few_rows_or_an_exact_additive_fit_select_nothing(rng, y):
    X = np.column_stack([y, rng.normal(size=(len(y), 3))])
    assert not len(ms.screen_interactions(X, y, keep=ms.PValue(0.001)))


def test_command_line_writes_the_table_and_the_report(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, signal = draw_frame(rng)
    frame = frame.rename(columns={"a": "<b>$a$"}).assign(y=signal + rng.normal(size=240))
    frame.to_csv("data.csv", index=False)
    for flag, by in ("--interactions", None), ("--by site", "site"):
        command = f"screen data.csv -t y {flag} --keep 4 -o out.csv --report out.html"
        outcome = CliRunner().invoke(main, command, catch_exceptions=False)
        assert "Kept 4 of" in outcome.stderr
        expected = ms.screen_interactions(frame, "y", by, keep=4)
        assert_allclose(pd.read_csv("out.csv")["pvalue"], expected.pvalues, rtol=1e-4)
        page = (tmp_path / "out.html").read_text("utf-8")
        assert "&lt;b&gt;$a$" in page
        assert "<b>" not in page
        assert "Satterthwaite FE" in page
    outcome = CliRunner().invoke(main, "screen data.csv -t y --by site --each")
    assert outcome.exit_code == 2
    assert "screen_each (--each) cannot be used with" in outcome.stderr


def test_plot_shows_each_cell_mean_without_reading_x_again(rng, monkeypatch):
    X = 1.0 * rng.binomial(2, 0.5, (300, 12))
    y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=300)
    expected = pd.Series(y).groupby([X[:, 1], X[:, 0]]).mean().to_numpy().reshape(3, 3)
    monkeypatch.setattr(interactions, "MAX_COPIED_VALUES", 0)
    monkeypatch.setattr(interactions, "MIN_PLOTTED_PAIRS", 1)
    result = ms.screen_interactions(X, y, keep=20)
    X[:] = 0
    result = pickle.loads(pickle.dumps(result))
    assert_allclose([curve[0].get_ydata() for curve in result.plot().containers], expected)
    swapped = plots.interaction(result, ("x1", "x0"))
    assert_allclose([curve[0].get_ydata() for curve in swapped.containers], expected.T)
    plt.close("all")
    with pytest.raises(ms.InputError, match="only its best pairs"):
        plots.interaction(result, 1)
    with pytest.raises(ms.InputError, match="a row below 20"):
        plots.interaction(result, 20)


@pytest.mark.parametrize(("seed", "noise_sd"), [(0, 0), (1, 0), (38, 0.3)])
def test_a_product_with_little_noise_is_highly_significant(seed, noise_sd):
    """Without noise only misfit remains. With the last seed, one row has a leverage near 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 50))
    y = X[:, 3] * X[:, 8] + noise_sd * rng.normal(size=100)
    result = ms.screen_interactions(X[:, [3]], y, by=X[:, 8], keep=1)
    assert result.pvalues[0] < 1e-7
