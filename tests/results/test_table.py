"""The fields of a result's table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdcscreen as ms


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 60))
    return X, X[:, 0] + rng.normal(size=120) > 0


def test_field_names_and_order(data):
    annotations = dict.fromkeys(["allele", "other_allele", "chromosome", "se"], np.full(60, "A"))
    result = ms.screen(*data, pvalues=True)
    table = replace(result, reading=replace(result.reading, annotations=annotations)).to_dict()
    assert " ".join(table) == (
        "rank name score selected pvalue qvalue chromosome annotation_se neg_log10_p n effect se "
        "shape allele other_allele frequency ci_lower ci_upper estimator pvalue_linear"
    )
    np.testing.assert_allclose(table["frequency"], data[0].mean(axis=0)[result.ranking] / 2)
    np.testing.assert_allclose(10 ** -table["neg_log10_p"], table["pvalue"])


def test_without_pvalues_only_selected_columns_have_effects(data):
    table = ms.screen(*data).to_frame()
    for filled in (
        table.n.notna(),
        table.effect.notna(),
        table.ci_lower.notna(),
        table.estimator != "",
    ):
        assert (filled == table.selected).all()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=200))
def test_ties_rank_in_input_order(data, scores):
    ranking = replace(ms.screen(*data), scores=np.array(scores, float)).ranking
    assert ranking.tolist() == sorted(range(len(scores)), key=lambda j: -scores[j])


SHAPES = {
    "rising": [lambda x: x, np.exp, lambda x: 3.0 * (x > 1.3), lambda x: 2 * np.maximum(x, 0)],
    "falling": [lambda x: -np.tanh(3 * x)],
    "U": [np.square, lambda x: 2 * np.abs(x - 0.4)],
    "peak": [lambda x: 3 * np.exp(-3 * x**2)],
    "wavy": [lambda x: 2 * np.sin(3 * x)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(rng, shape):
    x, z, noise = rng.normal(size=(3, 500))
    X = np.where(np.arange(500) < 30, np.nan, x)[:, None]
    for effect in SHAPES[shape]:
        assert ms.screen(X, effect(x) + noise).to_dict()["shape"][0] == shape
        adjusted = ms.screen(X, effect(x) + noise + 9 * (z + x / 2), covariates=z + x / 2)
        assert adjusted.to_dict()["shape"][0] == shape


def test_shapes_of_other_kinds_of_data(rng):
    x, noise = rng.normal(size=(2, 600))
    genotype = rng.binomial(2, 0.2, 600)
    labels = rng.choice(list("abc"), 600)

    def get_shape(column, y, **options):
        return ms.screen(pd.DataFrame({"x": column}), y, **options).to_dict()["shape"][0]

    assert (
        get_shape(x, np.exp(x) * noise)
        == get_shape(x, np.exp(x) * noise, tau=(0.1, 0.9))
        == "spread"
    )
    assert get_shape(x, np.exp(x) * noise, tau=0.1) == "falling"
    assert get_shape(x, rng.exponential(np.exp(x)), event=noise < 1) == "falling"
    assert get_shape(x, np.column_stack([noise, x**2])) == "U in y1"
    assert get_shape(x + 2 * (labels == "b"), labels) == "higher in b"
    assert get_shape(x - 2 * (labels == "c"), labels) == "lower in c"
    assert get_shape(labels, noise + (labels == "c")) == "higher at c"
    for coded in genotype, 2 - genotype:
        assert get_shape(coded, noise + 2 * (genotype == 1)) == "peak"
    assert get_shape(1.0 * (x < 2.3), noise + 9 * (x > 2.3)) == "falling"


def test_minor_reversal_is_not_a_turn(rng):
    x = rng.random(3000)
    y = np.interp(x, [0, 0.12, 1], [0.4, 0, 1.5]) + 0.7 * rng.normal(size=3000)
    assert ms.screen(x[:, None], y).to_dict()["shape"][0] == "rising"
    tenure = np.repeat(np.arange(6), [10, 1000, 1000, 1000, 1000, 1000])
    has_left = 1.0 * (rng.random(5010) < np.array([0, 0.7, 0.4, 0.2, 0.1, 0.02])[tenure])
    assert ms.screen(tenure[:, None], has_left).to_dict()["shape"][0] == "falling"


def test_highest_level_is_named_although_it_is_rare(rng):
    grade = np.repeat(["average", "good", "excellent", "single"], [600, 330, 40, 1])
    y = np.repeat([0, 1.5, 4, 9], [600, 330, 40, 1]) + rng.normal(size=971)
    assert ms.screen(pd.DataFrame({"x": grade}), y).to_dict()["shape"][0] == "higher at excellent"


def test_column_with_a_turn_along_the_response_is_not_a_spread(rng):
    time = rng.random(400)
    gene = rng.poisson(np.array([0.2, 0.1, 1.5, 1.8, 3.4, 3.2, 0.7, 0.1])[(8 * time).astype(int)])
    assert ms.screen(np.c_[gene, -gene], time).to_frame().sort_index()["shape"].tolist() == [
        "peak",
        "U",
    ]
    x, noise = rng.normal(size=(2, 400))
    assert ms.screen(np.c_[x, -x], np.exp(x) * noise).to_dict()["shape"].tolist() == ["spread"] * 2


@pytest.mark.parametrize("pvalues", [False, True])
def test_noise_has_no_shape(rng, pvalues):
    X = pd.DataFrame(rng.normal(size=(150, 500))).assign(text=rng.choice(list("abc"), 150))
    y = X[0] + rng.normal(size=150)
    shapes = ms.screen(X, y, keep=501, pvalues=pvalues).to_dict()["shape"]
    assert shapes.tolist() == ["rising", *[""] * 500]


def test_significant_slope_has_a_shape_in_a_small_sample(rng):
    X = rng.normal(size=(30, 3000))
    y = rng.normal(size=30)
    X[:, :20] = y[:, None] + 0.7 * X[:, :20]
    table = ms.screen(X, y, keep=20).to_frame()
    shapes = table["shape"][table.effect / table.se > 5.5]
    assert len(shapes) > 10
    assert (shapes == "rising").all()
