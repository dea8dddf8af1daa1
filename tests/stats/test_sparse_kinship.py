"""Sparse kinship matrices, and family IDs that are sites."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mdcscreen as ms
from mdcscreen.data import kinship as kinship_validation
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.limits import KINSHIP_ROWS
from mdcscreen.engine import kinship as kinship_estimation
from mdcscreen.engine import sparse_kinship
from mdcscreen.errors import InputError
from mdcscreen.io import read_kinship
from mdcscreen.stats.null_model import kinship as kinship_model

FAMILY = np.random.default_rng(0).permutation(np.repeat(np.arange(100), np.arange(100) % 5 + 1))
ROW_COUNT = len(FAMILY)
K = (np.equal.outer(FAMILY, FAMILY) + np.eye(ROW_COUNT)) / 2


@pytest.fixture(autouse=True)
def low_row_limits(monkeypatch):
    monkeypatch.setattr(kinship_validation, "_MAX_DENSIFIED_ROWS", 0)
    monkeypatch.setattr(kinship_model, "KINSHIP_ROWS", KINSHIP_ROWS._replace(max_size=100))


def simulate_sibships(column_count=200):
    rng = np.random.default_rng(1)
    parents = (rng.random((4, 100, column_count)) < 0.4)[:, FAMILY]
    X = np.where(rng.random(parents[:2].shape) < 0.5, parents[:2], parents[2:]).sum(axis=0)
    y = rng.normal(size=100)[FAMILY] + rng.normal(size=ROW_COUNT)
    return X.astype(np.int8), y + X[:, 0]


def attach_family_ids(X, families):
    full_ids = [(f"f{family}", f"s{index}") for index, family in enumerate(families)]
    return replace(to_dataset(X), full_ids=full_ids)


@pytest.mark.parametrize("method", ["sis", "mdc", "omnibus"])
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_sparse_matrix_gives_the_results_of_the_dense_one(monkeypatch, method, class_count):
    monkeypatch.setattr(kinship_model, "KINSHIP_ROWS", KINSHIP_ROWS)
    X, y = simulate_sibships(20)
    X = np.where(np.random.default_rng(2).random(X.shape) < 0.05, np.nan, X)
    y = np.digitize(y, [0.5, 2][: class_count - 1]).astype(object) if class_count else y
    y = np.array([str(label) for label in y], object) if class_count else y
    y[:3] = None
    options = {"method": method, "pvalues": True, "covariates": np.arange(ROW_COUNT) % 3}
    actual = ms.screen(X, y, kinship=sparse.coo_array(K), **options)
    expected = ms.screen(X, y, kinship=K, **options)
    assert not actual.null_model.covariance.is_dense
    np.testing.assert_allclose(actual.log_pvalues, expected.log_pvalues, rtol=1e-5, atol=1e-7)
    if class_count < 3:
        np.testing.assert_allclose(*(r.to_frame()["effect"] for r in (actual, expected)), rtol=1e-5)


def test_candidates_are_exact_under_the_approximation(monkeypatch):
    X, y = simulate_sibships(1000)
    options = {"kinship": sparse.csr_array(K), "pvalues": True}
    exact = ms.screen(X, y, **options).log_pvalues
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_ROWS", 0)
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_COST", 0)
    approximate = ms.screen(X, y, **options).log_pvalues
    is_small = exact < np.log(0.01)
    assert is_small.sum() > 5
    assert (approximate != exact).mean() > 0.8
    np.testing.assert_allclose(approximate[is_small], exact[is_small], rtol=1e-9)


def test_other_entry_points_accept_a_sparse_matrix():
    X, y = simulate_sibships()
    kinship = sparse.csr_array(K)
    assert ms.screen(X, y, method="adaptive", kinship=kinship).selected[0] == 0
    assert ms.stability(X, y, kinship=kinship, draws=2, rng=0, keep=1).argmax() == 0
    Y = np.c_[y, np.where(FAMILY < 10, np.nan, y)]
    assert list(ms.screen_each(X, Y, kinship=kinship, keep=1).to_frame()["name"]) == ["x0", "x0"]


def test_families_get_blocks_of_the_gram_matrix_of_common_columns():
    X, y = simulate_sibships()
    X[:, 100:] = np.eye(ROW_COUNT, 100)
    result = ms.screen(attach_family_ids(X, FAMILY), y, pvalues=True)
    S = X[:, :100] - X[:, :100].mean(axis=0)
    S /= np.linalg.norm(S, axis=0)
    matrix = result.null_model.covariance.kinship.matrix
    np.testing.assert_allclose(matrix.toarray(), S @ S.T * (K > 0), atol=1e-5)
    assert "Jiang et al. 2019" in result.describe_methods()


def test_search_finds_the_sibships_despite_ancestry(monkeypatch):
    monkeypatch.setattr(sparse_kinship, "_TILE_ROWS", 128)
    monkeypatch.setattr(sparse_kinship, "_ANCESTRY_AXES", 1)
    X, y = simulate_sibships(800)
    X = X + np.outer(FAMILY % 2, np.random.default_rng(3).normal(size=800))
    matrix = ms.screen(X, y, kinship=True).null_model.covariance.kinship.matrix
    assert ((matrix.toarray() != 0) == (K > 0)).all()


def simulate_sites(sites):
    rng = np.random.default_rng(4)
    X = rng.binomial(2, rng.uniform(0.2, 0.8, (sites.max() + 1, 200))[sites]).astype(np.int8)
    y = rng.normal(size=sites.max() + 1)[sites] + X[:, 0] + rng.normal(size=len(sites))
    return X, y


@pytest.mark.parametrize("options", [{}, {"tau": 0.5}, {"event": np.arange(600) % 5 > 0}])
def test_large_families_are_sites_with_an_intercept_each(options):
    sites = np.arange(600) % 6
    X, y = simulate_sites(sites)
    y = y + 10
    actual = ms.screen(attach_family_ids(X, sites), y, keep=ms.FDR(0.001), **options)
    expected = ms.screen(X, y, covariates=sites.astype(str), pvalues=True, **options)
    np.testing.assert_allclose(actual.log_pvalues, expected.log_pvalues)
    assert actual.selected.tolist() == [0]
    assert "count as sites (6)" in str(actual)


@pytest.mark.parametrize(("options", "option_name"), [({}, "kinship"), ({"tau": 0.5}, "subjects")])
def test_small_families_beside_sites_keep_their_model(options, option_name):
    X, y = simulate_sibships()
    families = np.where(FAMILY < 30, FAMILY % 2, FAMILY)
    result = ms.screen(attach_family_ids(X, families), y, pvalues=True, **options)
    assert result.null_model.covariance.option_name == option_name
    assert "count as sites (2)" in str(result)


def test_sites_that_determine_the_response_remain_subjects():
    sites = np.arange(1200) % 10
    X, _ = simulate_sites(sites)
    result = ms.screen(attach_family_ids(X, sites), sites < 5, pvalues=True)
    assert result.null_model.covariance.option_name == "subjects"


@pytest.mark.parametrize(
    ("kinship", "message"),
    [
        (sparse.csr_array(np.tril(K)), "not symmetric"),
        (sparse.csr_array(np.where(K == 1, np.nan, K)), "missing or infinite"),
        (sparse.csr_array(8 * K - 7 * np.eye(ROW_COUNT)), "negative eigenvalues"),
        (K, "pass a sparse matrix"),
    ],
)
def test_invalid_matrices_are_refused(kinship, message):
    with pytest.raises(InputError, match=message):
        ms.screen(*simulate_sibships(), kinship=kinship)


def test_matrix_with_one_huge_block_is_refused_before_it_is_factorized():
    chain = sparse.diags_array([0.4, 1, 0.4], offsets=[-1, 0, 1], shape=(50_000, 50_000))
    X = np.random.default_rng(5).normal(size=(50_000, 2))
    with pytest.raises(InputError, match="connected blocks"):
        ms.screen(X[:, :1], X[:, 1], kinship=chain)


def test_gcta_file_is_matched_by_sample_id(tmp_path):
    X, y = simulate_sibships(5)
    lower = sparse.coo_array(np.tril(K[::-1, ::-1]))
    np.savetxt(tmp_path / "k.grm.sp", np.c_[lower.row, lower.col, lower.data], "%d\t%d\t%g")
    sample_ids = [f"s{index}" for index in range(ROW_COUNT)]
    (tmp_path / "k.grm.id").write_text("".join(f"0\t{name}\n" for name in sample_ids[::-1]))
    kinship = read_kinship(tmp_path / "k.grm.sp")
    actual = ms.screen(pd.DataFrame(X, sample_ids), y, kinship=kinship)
    np.testing.assert_allclose(actual.scores, ms.screen(X, y, kinship=sparse.csr_array(K)).scores)


@pytest.mark.parametrize("text", ["0 0 1\n2 0 0.5\n", "0 0 1\n1 0.5 1\n", "0 0\n", "a b c\n", ""])
def test_malformed_gcta_file_is_refused(tmp_path, text):
    (tmp_path / "k.grm.sp").write_text(text)
    (tmp_path / "k.grm.id").write_text("0 a\n0 b\n")
    with pytest.raises(InputError, match=r"k\.grm\.sp"):
        read_kinship(tmp_path / "k.grm.sp")
