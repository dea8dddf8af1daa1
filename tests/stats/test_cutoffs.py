"""Cut-off rules and stability."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, false_discovery_control

import mdcscreen as ms
from mdcscreen.stats.cutoffs import CutoffInputs, TopK, compute_qvalues

NO_PERMUTATIONS = np.array([])


@given(st.lists(st.sampled_from([0, 1e-9, 0.01, 0.02, 0.5, 1]) | st.floats(0, 1), min_size=1))
def test_qvalues_match_scipy(pvalues):
    qvalues = compute_qvalues(np.array(pvalues, dtype=float))
    np.testing.assert_allclose(
        qvalues, false_discovery_control(np.array(pvalues, float)), atol=1e-300
    )
    assert len(set(zip(pvalues, qvalues, strict=True))) == len(set(pvalues))


@pytest.mark.parametrize(("pvalues", "expected"), [([0.01, 0.9], [0]), ([0.04, 0.04], [0, 1])])
def test_fdr_at_the_boundary(pvalues, expected):
    inputs = CutoffInputs(np.array([0.2, 0.1]), np.log(pvalues), NO_PERMUTATIONS)
    assert list(ms.FDR(0.05).select(inputs)) == expected


@given(st.lists(st.integers(0, 4), min_size=1), st.integers(1, 12))
def test_top_k_selects_a_prefix_of_the_stable_ranking(scores, count):
    expected = sorted(range(len(scores)), key=lambda j: -scores[j])[:count]
    assert (
        list(TopK(count).select(CutoffInputs(np.array(scores, float), None, NO_PERMUTATIONS)))
        == expected
    )


def test_threshold_is_inclusive(rng):
    X = rng.normal(size=(30, 20))
    y = rng.normal(size=30)
    result = ms.screen(X, y, keep=3)
    rule = ms.Threshold(result.scores[result.selected[-1]])
    assert list(ms.screen(X, y, keep=rule).selected) == list(result.selected)


@pytest.mark.parametrize(
    ("rule", "level"), [(ms.FDR, 0), (ms.FDR, 10), (ms.NoiseFloor, 1e-9), (ms.Threshold, np.nan)]
)
def test_invalid_levels_are_rejected(rule, level):
    with pytest.raises(ms.InputError, match=f"not {level}"):
        rule(level)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "dc"},
        {"method": "nis"},
        {"method": "qasis", "tau": 0.5},
        {"covariates": np.arange(24) % 6},
    ],
)
def test_noise_floor_controls_the_familywise_error_rate(rng, options):
    replicate_count = 120
    rule = ms.NoiseFloor(0.2)
    rejection_count = sum(
        len(
            ms.screen(
                rng.random((24, 8)), rng.exponential(size=24), keep=rule, rng=rng, **options
            ).selected
        )
        > 0
        for _ in range(replicate_count)
    )
    assert (
        binom.ppf(0.001, replicate_count, 0.2)
        <= rejection_count
        <= binom.ppf(0.999, replicate_count, 0.2)
    )


def test_noise_floor_applies_to_categorical_columns(rng):
    table = pd.DataFrame({"site": list("abcd") * 15, "lab": rng.choice(list("uvw"), 60)})
    y = (table["site"] == "b") + 0.3 * rng.normal(size=60)
    assert ms.screen(table, y, keep=ms.NoiseFloor(0.1), rng=0).selected_names == ["site"]


def test_noise_floor_depends_only_on_the_seed(rng):
    X = rng.normal(size=(30, 9000))
    y = rng.normal(size=30)
    global_state = np.random.get_state()[1].copy()  # noqa: NPY002
    first = ms.screen(X, y, keep=ms.NoiseFloor(0.1), n_jobs=1)
    assert ms.screen(X, y, keep=ms.NoiseFloor(0.1), rng=first.seed).noise_floor == first.noise_floor
    assert ms.screen(X, y, keep=ms.NoiseFloor(0.1)).noise_floor != first.noise_floor
    assert (np.random.get_state()[1] == global_state).all()  # noqa: NPY002


def test_empty_selection_is_a_valid_result(rng):
    result = ms.screen(rng.normal(size=(50, 200)), rng.normal(size=50), keep=ms.FDR(0.001))
    assert result.selected_names == []
    assert "Kept 0 columns" in str(result)
    assert not result.to_frame()["selected"].any()


def test_stability_separates_signal_from_noise(rng):
    X = rng.normal(size=(60, 300))
    y = X[:, 5] + 0.3 * rng.normal(size=60)
    frequencies = ms.stability(X, y, draws=40, rng=1, keep=4)
    assert frequencies[5] == 1
    assert np.delete(frequencies, 5).max() < 0.8
    assert frequencies.sum() == pytest.approx(4)
    assert (ms.stability(X, y, draws=40, rng=1, keep=4, n_jobs=1) == frequencies).all()


def test_stability_resamples_when_a_subsample_has_one_class(rng):
    frequencies = ms.stability(rng.normal(size=(20, 30)), np.arange(20) < 2, draws=30, rng=0)
    assert frequencies.sum() == pytest.approx(5)


def test_stability_needs_ten_rows(rng):
    with pytest.raises(ms.InputError, match="needs 10; there are 9"):
        ms.stability(rng.normal(size=(9, 3)), np.arange(9))
