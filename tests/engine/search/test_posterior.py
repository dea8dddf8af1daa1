import pickle
from html import unescape

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import mdcscreen as ms
from mdcscreen.cli import main
from mdcscreen.engine.search.evidence import EFFECT_SIZE
from mdcscreen.errors import InputError
from mdcscreen.sklearn import ClassificationScreener, RegressionScreener

OPTIONS = {"method": "adaptive", "keep": ms.FDR(0.1)}
EXPECTED_SETS = {frozenset({"x7"}), frozenset({"x42", "x43"})}


def screen_sets(X, y, **options):
    return ms.screen(X, y, **OPTIONS | {"rng": 0} | options)


def get_name_sets(result):
    return set(map(frozenset, result.credible_sets))


def draw_data(rng, n=200, p=300):
    """Draw a U in x7, and a line in x42, which x43 nearly copies."""
    X = rng.normal(size=(n, p))
    X[:, 43] = X[:, 42] + 0.01 * X[:, 43]
    return X, 2 * np.abs(X[:, 7]) + X[:, 42] + 0.7 * rng.normal(size=n)


def test_fields_and_selection_describe_the_sets(rng):
    X, y = draw_data(rng)
    result = screen_sets(X, y)
    assert get_name_sets(result) == EXPECTED_SETS
    assert sorted(result.selected_names) == ["x42", "x43", "x7"]
    assert result.pvalues is None
    table = result.to_frame().set_index("name")
    assert list(table)[-2:] == ["credible_set", "inclusion_probability"]
    assert table["credible_set"].count() == 3
    assert table["inclusion_probability"].between(0, 1).all()
    for set_number, names in enumerate(result.credible_sets, 1):
        rows = table.loc[list(names)]
        assert (rows["credible_set"] == set_number).all()
        assert rows["inclusion_probability"].is_monotonic_decreasing
        assert rows["inclusion_probability"].sum() == pytest.approx(1, abs=0.05)
    assert_allclose(table.loc[["x42", "x43"], "effect"], 1, atol=0.2)
    ranking = ms.screen(X, y, method="adaptive")
    assert ranking.credible_sets is None
    assert_array_equal(ranking.scores, result.scores)


def test_probabilities_match_bayes_factors_for_one_cause(rng):
    """For two-valued columns and y, every basis has the Bayes factor of a line."""
    n = 300
    X = rng.random((n, 400)) < 0.5
    y = X[:, 0] ^ (rng.random(n) < 0.25)
    for column_index in (1, 2):
        X[:, column_index] = X[:, 0]
        X[np.flatnonzero(X[:, 0] == y)[:column_index], column_index] ^= True
    g = EFFECT_SIZE * n
    r_squared = np.corrcoef(y, X[:, :3].T)[0, 1:] ** 2
    bayes_factors = (1 + g * (1 - r_squared)) ** (-(n - 1) / 2)
    probabilities = screen_sets(1.0 * X, y).to_dict(np.arange(3))["inclusion_probability"]
    assert_allclose(probabilities, bayes_factors / bayes_factors.sum(), atol=0.03)


def test_seed_determines_the_result_for_any_thread_count(rng):
    X, y = draw_data(rng, n=100, p=6000)
    result = screen_sets(X, y, rng=None, n_jobs=1)
    assert result.is_random
    for other in (screen_sets(X, y, rng=result.seed, n_jobs=3), pickle.loads(pickle.dumps(result))):
        assert other.credible_sets == result.credible_sets
        pd.testing.assert_frame_equal(other.to_frame(), result.to_frame(), check_exact=True)


@pytest.mark.parametrize(
    "kind",
    [
        "classes",
        "three classes",
        "event",
        "covariates",
        "subjects",
        "subject means",
        "kinship",
        "missing",
        "sparse",
        "responses",
    ],
)
def test_sets_are_found_in_each_kind_of_data(rng, kind):
    X, y = draw_data(rng, n=300, p=100)
    subjects = np.arange(300) // 3
    shared_errors = rng.normal(size=100)[subjects]
    related = {"X": X, "y": y + shared_errors}
    arguments = {
        "classes": {"X": X, "y": y > 1.5},
        "three classes": {"X": X, "y": np.digitize(y, [1, 2]), "classes": True},
        "event": {"X": X, "y": np.exp(y), "event": rng.random(300) < 0.8},
        "covariates": {"X": X, "y": y + 2 * X[:, 0], "covariates": X[:, 0]},
        "subjects": related | {"subjects": subjects},
        "subject means": {"X": X[subjects], "y": y[subjects], "subjects": subjects},
        "kinship": related | {"kinship": 1.0 * (subjects[:, None] == subjects)},
        "missing": {"X": np.where(rng.random((300, 1)) < 0.1 * (X[0] > 0), np.nan, X), "y": y},
        "sparse": {"X": scipy.sparse.csc_array(X), "y": y},
        "responses": {"X": X, "y": np.c_[y, rng.normal(size=300)]},
    }[kind]
    if kind == "missing":
        arguments["X"][:, 42:44] = X[:, 42:44]
    result = screen_sets(**arguments)
    assert get_name_sets(result) == EXPECTED_SETS
    assert all(result.to_dict(result.selected)["shape"])


def test_duplicate_genotypes_share_one_set_equally(rng):
    X = rng.binomial(2, 0.4, (200, 500)).astype(np.int8)
    X[:, 100:180] = X[:, [100]]
    X[:, 180] = 2 - X[:, 100]
    result = screen_sets(X, 2 * (X[:, 100] == 1) + rng.normal(size=200))
    assert get_name_sets(result) == {frozenset(f"x{index}" for index in range(100, 181))}
    assert_allclose(result.to_dict(result.selected)["inclusion_probability"], 1 / 81, rtol=0.1)


@pytest.mark.parametrize("frequency", [0.3, 4])
def test_substitutes_beyond_the_pool_prevent_a_set(rng, frequency):
    x = rng.normal(size=(100, 1))
    y = np.sin(frequency * x[:, 0]) + 0.2 * rng.normal(size=100)
    result = screen_sets(x + 1e-5 * rng.normal(size=(100, 2000)), y)
    assert result.search_fields["in_model"].any()
    assert result.credible_sets == []


def test_categorical_copies_form_a_set(rng):
    X = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("x")
    X["site"] = rng.choice(list("abcd"), 200)
    X["code"] = X["site"].str.upper()
    y = 2 * (X["site"] == "b") + X["x3"] + rng.normal(size=200)
    assert get_name_sets(screen_sets(X, y)) == {frozenset({"site", "code"}), frozenset({"x3"})}


@pytest.mark.parametrize("shape", [(100, 200), (100, 1), (5, 30)])
@pytest.mark.parametrize("scale", [0, 1])
def test_noise_and_constant_columns_give_no_set(rng, shape, scale):
    result = screen_sets(scale * rng.normal(size=shape), rng.normal(size=shape[0]))
    assert result.credible_sets == []
    assert not len(result.selected)
    assert "Credible sets: none" in repr(result)


@pytest.mark.parametrize("option", [{"pvalues": True}, {"null": "mean"}, {"null": "independence"}])
def test_pvalues_are_still_refused(rng, option):
    with pytest.raises(InputError, match="'adaptive' cannot be used with `pvalues` or `null`"):
        screen_sets(*draw_data(rng), **option)


def test_pvalue_cutoff_is_refused(rng):
    with pytest.raises(InputError, match=r"'adaptive' cannot be used with .*PValue"):
        screen_sets(*draw_data(rng), keep=ms.PValue(0.01))


def test_selectors_keep_the_members_of_the_sets(rng):
    X, y = draw_data(rng)
    for selector, target in ((RegressionScreener, y), (ClassificationScreener, y > 1.5)):
        fitted = selector(**OPTIONS, random_state=0).fit(X, target)
        assert fitted.get_support(indices=True).tolist() == [7, 42, 43]


def test_command_line_writes_the_sets_and_their_report(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = draw_data(rng, p=50)
    frame = pd.DataFrame(X).add_prefix("x").rename(columns={"x7": "<b>x7"})
    frame.assign(y=y).to_csv("data.csv", index=False)
    command = "screen data.csv --target y --method adaptive --fdr 0.1 -o out.csv --report out.html"
    outcome = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    assert set(pd.read_csv("out.csv").dropna(subset="credible_set")["name"]) == {
        "<b>x7",
        "x42",
        "x43",
    }
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "<b>x7" not in page
    for text in ("<b>x7 (>0.99)", "Partial effects", "“partial”", "Wang G,", "--seed"):
        assert text in unescape(page)
    assert "Hochberg" not in page


def test_column_that_imitates_the_sum_of_two_causes_forms_no_confident_set():
    """All columns mix two factors, so the middle ones fit as well as the two causes do."""
    angles = np.linspace(0, np.pi / 2, 300)
    false_set_count = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(70, 2)) @ [np.cos(angles), np.sin(angles)]
        X += 0.03 * rng.normal(size=X.shape)
        y = X[:, 40] + X[:, 260] + 0.8 * rng.normal(size=70)
        credible_sets = screen_sets(X, y).credible_sets
        false_set_count += sum({"x40", "x260"}.isdisjoint(names) for names in credible_sets)
    assert false_set_count <= 2
