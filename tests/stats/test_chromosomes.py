"""Leaving one chromosome out of an estimated kinship matrix."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mdcscreen as ms
from mdcscreen.data.convert import to_dataset
from mdcscreen.engine import kinship as kinship_estimation

ROW_COUNT = 160
LABELS = np.repeat(["1", "2", "3", "4"], 150)


def simulate_sibships(column_count=600, family_size=4):
    rng = np.random.default_rng(0)
    shape = 2, ROW_COUNT // family_size, family_size, column_count
    parents = rng.random((4, shape[1], 1, column_count)) < 0.4
    genotypes = np.where(rng.random(shape) < 0.5, parents[:2], parents[2:]).sum(axis=0)
    X = genotypes.reshape(ROW_COUNT, -1).astype(np.int8)
    y = X @ rng.normal(size=column_count) / column_count**0.5 + 0.5 * rng.normal(size=ROW_COUNT)
    return X, y + 0.8 * X[:, 0]


def screen_genome(X, y, labels=LABELS, screen=ms.screen, **options):
    data = replace(to_dataset(X), annotations={"chromosome": np.asarray(labels)})
    return screen(data, y, **{"method": "sis", "kinship": True, "pvalues": True} | options)


def compute_gram(X):
    S = (X - X.mean(axis=0)) / X.std(axis=0)
    return S @ S.T / X.shape[1]


def read_by_column(result, field):
    table = result.to_frame()
    return table[field].to_numpy()[np.argsort([int(name[1:]) for name in table["name"]])]


@pytest.mark.parametrize("pvalues", [False, True])
def test_effects_match_least_squares_under_the_other_chromosomes(pvalues):
    X, y = simulate_sibships()
    z = np.arange(ROW_COUNT) % 2
    labels = np.random.default_rng(1).permutation(LABELS)
    result = screen_genome(X, y + z, labels, covariates=z, keep=600, pvalues=pvalues)
    (fit,) = result.null_model.covariance.target_fits
    ratio = fit.ratio
    Z = np.c_[np.ones(ROW_COUNT), z]
    for label in "1234":
        inverse = np.linalg.inv(np.eye(ROW_COUNT) + ratio * compute_gram(X[:, labels != label]))
        P = inverse - inverse @ Z @ np.linalg.solve(Z.T @ inverse @ Z, Z.T @ inverse)
        columns = X[:, labels == label]
        information = (P @ columns * columns).sum(axis=0)
        effect = columns.T @ P @ y / information
        error_squares = fit.left_out_inflation * y @ P @ y
        se = np.sqrt((error_squares / information - effect**2) / (ROW_COUNT - 3))
        actual = read_by_column(result, "effect")[labels == label]
        np.testing.assert_allclose(actual, effect, atol=2e-4)
        np.testing.assert_allclose(read_by_column(result, "se")[labels == label], se, rtol=1e-3)
    assert "kinship of the others" in str(result)
    assert "Yang et al. 2014" in result.describe_methods()


@pytest.mark.parametrize("method", ["sis", "mdc", "omnibus"])
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_results_are_close_to_those_with_a_supplied_matrix(method, class_count):
    X, y = simulate_sibships()
    if class_count:
        y = np.digitize(y, np.quantile(y, [0.5, 0.8][: class_count - 1])).astype(str)
    actual = screen_genome(X, y, method=method).log_pvalues
    expected = ms.screen(
        X[:, :150], y, method=method, kinship=compute_gram(X[:, 150:]), pvalues=True
    ).log_pvalues
    assert np.corrcoef(actual[:150], expected)[0, 1] > 0.99
    assert actual[0] < ms.screen(X, y, method=method, kinship=True, pvalues=True).log_pvalues[0]


def test_relatives_do_not_inflate_the_test_when_no_cause_is_screened():
    rng = np.random.default_rng(3)
    parents = rng.random((4, 100, 1, 2400)) < 0.4
    X = np.where(rng.random((2, 100, 6, 2400)) < 0.5, parents[:2], parents[2:]).sum(axis=0)
    y = np.repeat(rng.normal(size=100), 6) + 0.6 * rng.normal(size=600)
    result = screen_genome(X.reshape(600, -1).astype(np.int8), y, np.arange(2400) // 300)
    (fit,) = result.null_model.covariance.target_fits
    mean_chi_square = stats.chi2.isf(result.pvalues, 1).mean()
    assert 0.9 < mean_chi_square < 1.1
    assert mean_chi_square * fit.left_out_inflation > 1.2


def test_candidates_are_exact_under_the_approximation(monkeypatch):
    X, y = simulate_sibships()
    exact = screen_genome(X, y).log_pvalues
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_ROWS", 0)
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_COST", 0)
    approximate = screen_genome(X, y).log_pvalues
    is_small = exact < np.log(0.01)
    assert is_small.sum() > 5
    assert not np.allclose(approximate, exact, rtol=1e-3)
    np.testing.assert_allclose(approximate[is_small], exact[is_small], rtol=1e-4)


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("keep", [5, ms.FDR(0.2)])
def test_screen_each_equals_screen(is_binary, keep):
    X, y = simulate_sibships()
    y = 1.0 * (y > np.median(y)) if is_binary else y
    result = screen_genome(X, y, keep=keep)
    expected = result.to_frame()[: len(result.selected)]
    actual = screen_genome(X, y[:, None], screen=ms.screen_each, keep=keep).to_frame()
    assert list(actual["name"]) == list(expected["name"]) != []
    np.testing.assert_allclose(actual["pvalue"], expected["pvalue"], rtol=1e-3)
    np.testing.assert_allclose(actual["effect"], expected["effect"], rtol=0.02)


def test_group_is_tested_without_its_chromosome_unless_it_spans_several():
    X, y = simulate_sibships()
    options = {"feature_groups": {"inside": [0, 1], "across": [0, 599]}}
    actual = screen_genome(X, y, **options).log_pvalues
    whole = ms.screen(X, y, method="sis", kinship=True, pvalues=True, **options).log_pvalues
    assert actual[0] < whole[0] - 1
    assert actual[1] == pytest.approx(whole[1], rel=1e-3)


@pytest.mark.parametrize(
    "labels", [["1"] * 600, ["1", "chr2"] * 300, ["1"] * 580 + ["2", "3"] * 10]
)
def test_too_little_of_the_genome_leaves_no_chromosome_out(labels):
    X, y = simulate_sibships()
    result = screen_genome(X, y, labels)
    expected = ms.screen(X, y, method="sis", kinship=True, pvalues=True)
    np.testing.assert_allclose(result.log_pvalues, expected.log_pvalues, rtol=1e-3, atol=1e-3)
    assert "includes the tested chromosome" in str(result)


def test_sex_chromosomes_are_tested_but_are_not_part_of_the_matrix():
    X, y = simulate_sibships()
    result = screen_genome(X, y, np.where(LABELS == "1", "chrX", LABELS))
    kinship = result.null_model.covariance.kinship
    np.testing.assert_allclose(kinship.matrix * kinship.scale, compute_gram(X[:, 150:]), atol=1e-3)
    assert result.selected[0] == 0


def test_many_contigs_are_merged_into_few_sets(monkeypatch):
    monkeypatch.setattr(kinship_estimation, "_MAX_CHROMOSOME_COUNT", 5)
    result = screen_genome(*simulate_sibships(), [f"contig{index // 3}" for index in range(600)])
    assert list(map(len, result.null_model.covariance.kinship.quantized_columns)) == [120] * 5


def test_adaptive_method_and_stability_find_the_strong_effect():
    X, y = simulate_sibships()
    assert screen_genome(X, y, method="adaptive", pvalues=False).selected[0] == 0
    frequencies = screen_genome(X, y, screen=ms.stability, draws=2, rng=0, keep=1)
    assert frequencies.argmax() == 0


def test_model_of_a_chromosome_is_pickled_without_the_genome():
    null_model = screen_genome(*simulate_sibships()).null_model
    _, model = next(null_model.iterate_chromosome_models(LABELS))
    copy = pickle.loads(pickle.dumps(model))
    assert copy.covariance.genome_covariance is None
    refitted = copy.covariance.refit(copy.covariance.independent_model)
    np.testing.assert_allclose(refitted.targets, model.targets)
