"""The reference class of `screen` and `screen_each`."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mdcscreen as ms


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 6))
    return X, X[:, 0] + rng.normal(size=120) > 0


def get_effects(result):
    return result.to_frame().sort_index()[["effect", "ci_lower", "ci_upper"]]


@pytest.mark.parametrize(
    ("event", "reference"),
    [("mutant", "wildtype"), ("KO", "WT"), ("Mut", "Wild-type"), ("drug", "Placebo"), ("b", "a")],
)
def test_default_reference(data, event, reference):
    X, is_event = data
    result = ms.screen(X, np.where(is_event, event, reference))
    assert result.contrast == (event, reference)
    assert result.effect_kind == "log_odds_ratio"
    np.testing.assert_allclose(get_effects(result), get_effects(ms.screen(X, is_event)), atol=1e-6)


def test_first_level_of_an_ordered_categorical_is_the_reference(data):
    X, is_event = data
    labels = np.where(is_event, "high", "low")
    levels = ["unused", "low", "high"]
    ordered = pd.Categorical(labels, levels, ordered=True)
    polars_series = pl.Series(labels, dtype=pl.Enum(levels))
    for arguments in [
        (X, ordered),
        (X, pd.Series(ordered)),
        (X, polars_series),
        (X, pa.array(ordered)),
        (pd.DataFrame(X).add_prefix("g").assign(y=ordered), "y"),
        (pl.DataFrame(X).with_columns(y=polars_series), "y"),
    ]:
        assert ms.screen(*arguments).contrast == ("high", "low")
    assert ms.screen(X, ordered.as_unordered()).contrast == ("low", "high")
    assert ms.screen(X, ordered, reference="high").contrast == ("low", "high")


def test_level_order_is_read_from_files(data, tmp_path):
    X, is_event = data
    labels = np.where(is_event, "high", "low")
    levels = ["unused", "low", "high"]
    sample_ids = pd.Index([f"s{index}" for index in range(len(X))], name="id")
    features = pd.DataFrame(X, sample_ids).add_prefix("g")
    sheet = pd.DataFrame({"y": pd.Categorical(labels, levels, ordered=True)}, sample_ids)
    frame = features.join(sheet)
    cells = anndata.AnnData(X, sheet)
    frame.to_parquet(tmp_path / "pandas.parquet")
    frame.to_feather(tmp_path / "pandas.feather")
    polars_series = pl.Series(labels, dtype=pl.Enum(levels))
    pl.DataFrame(X).with_columns(y=polars_series).write_parquet(tmp_path / "polars.parquet")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    datasets = [*map(ms.read, tmp_path.iterdir()), ms.read(frame), cells]
    sheet.to_parquet(tmp_path / "sheet.parquet")
    features.to_csv(tmp_path / "features.csv")
    datasets.append(ms.read(tmp_path / "features.csv", samples=tmp_path / "sheet.parquet"))
    assert [ms.screen(dataset, "Y").contrast for dataset in datasets] == [("high", "low")] * 7


@pytest.mark.parametrize("options", [{}, {"pvalues": True}, {"subjects": np.arange(120) // 2}])
@pytest.mark.parametrize(("labels", "reference"), [(["a", "b"], "b"), ([0, 1], 1), ([1, 2], "2.0")])
def test_reference_reverses_the_effects(rng, labels, reference, options):
    X = rng.normal(size=(120, 3))
    y = np.tile(labels, 30).repeat(2)
    default = ms.screen(X, y, **options)
    result = ms.screen(X, y, reference=reference, **options)
    assert result.contrast == default.contrast[::-1]
    np.testing.assert_array_equal(result.scores, default.scores)
    expected = -get_effects(default)[["effect", "ci_upper", "ci_lower"]]
    np.testing.assert_allclose(get_effects(result), expected, atol=1e-6)


def test_invalid_reference_is_refused(data):
    X, is_event = data
    three_classes = np.tile(list("abc"), 40)
    for function, y, message in [
        (ms.screen, is_event, "'a', but the classes of 'y' are 'False', 'True'"),
        (ms.screen, three_classes, "needs two classes, but 'y' has 3"),
        (ms.screen, X[:, 0], "not screened as two classes"),
        (ms.screen_each, is_event, "'a', but the classes of 'y' are 'False', 'True'"),
        (ms.screen_each, X[:, :2], "one variable of class labels"),
    ]:
        with pytest.raises(ms.InputError, match=message):
            function(X, y, reference="a")


def test_markers_are_compared_with_the_reference_alone(rng):
    labels = np.tile(list("abc"), 40)
    X = rng.normal(size=(120, 5)) + (labels[:, None] == list("abcab"))
    table = ms.screen_each(X, labels, reference="b", keep=5).to_frame()
    assert set(table.response) == {"a", "c"}
    fields = ["score", "pvalue", "n", "effect", "ci_lower", "ci_upper"]
    for label, actual in table.groupby("response"):
        is_used = np.isin(labels, [label, "b"])
        expected = ms.screen(X[is_used], labels[is_used], reference="b", pvalues=True).to_frame()
        actual = actual.sort_values("name")
        np.testing.assert_allclose(actual[fields], expected.sort_index()[fields], rtol=1e-5)
        np.testing.assert_allclose(actual.mean_out, X[labels == "b"].mean(axis=0))
