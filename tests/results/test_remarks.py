"""Columns that reveal the response: copies of it, and informative missingness."""

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms
from mdcscreen.numerics.arrays import Genotypes


def get_remarks(X, y, **options):
    return " ".join(ms.screen(X, y, **options).reading.remarks)


@pytest.mark.parametrize("transform", [np.log, np.reciprocal, lambda y: np.log(y).round(3)])
def test_monotone_copy_is_reported(rng, transform):
    X = rng.normal(size=(100, 20))
    y = rng.lognormal(size=100)
    X[:, 3] = transform(y)
    X[:5, 3] = np.nan
    X[:, 4] = y + 0.02 * X[:, 4]
    X[:, 5] = y > 1
    assert get_remarks(X, y) == (
        "The column 'x3' is a copy of the response on a monotone scale; consider leaving it out."
    )


def test_copy_of_one_among_several_responses_is_reported(rng):
    X = rng.normal(size=(100, 8))
    responses = rng.normal(size=(100, 5))
    X[:, 2] = -np.exp(responses[:, 3])
    assert "'x2' is a copy of the response on a monotone scale" in get_remarks(X, responses)


def test_relabeled_classes_are_a_copy_and_a_separating_column_is_not(rng):
    codes = np.arange(60) % 3
    X = pd.DataFrame({"name": np.array(list("bac"))[codes], "gene": codes + rng.random(60)})
    remarks = get_remarks(X, codes.astype(str))
    assert "'name' is a copy of the response under other labels" in remarks
    assert "'gene'" not in remarks


def test_order_that_chance_explains_is_not_a_copy(rng):
    assert "copy" not in get_remarks(rng.normal(size=(5, 2000)), np.arange(5))


@pytest.mark.parametrize("case", ["plain", "covariates", "subjects", "kinship", "genotypes"])
def test_pvalue_missing_is_the_linear_test_of_the_indicator(rng, case):
    family = np.arange(200) // 4
    z = rng.normal(size=200)
    y = z + rng.normal(size=50)[family] + rng.normal(size=200)
    is_missing = rng.random((200, 5)) < 0.2
    is_missing[:, 0] = y + rng.normal(size=200) > 1
    is_missing[:, 4] = False
    X = np.where(is_missing, np.nan, rng.integers(0, 3, (200, 5)))
    if case == "genotypes":
        X = np.where(is_missing, Genotypes.MISSING, X).astype(np.int8).view(Genotypes)
    options = {
        "covariates": {"covariates": z},
        "subjects": {"subjects": family},
        "kinship": {"kinship": 1.0 * (family == family[:, None])},
    }.get(case, {})
    actual = ms.screen(X, y, pvalues=True, **options).to_frame().sort_index().pvalue_missing
    expected = ms.screen(1.0 * is_missing, y, method="sis", pvalues=True, **options).pvalues
    np.testing.assert_allclose(actual[:4], expected[:4], rtol=1e-6)
    assert actual[0] < 1e-3
    assert np.isnan(actual[4])


def test_missingness_that_a_covariate_determines_is_not_significant(rng):
    batch = np.arange(120) % 3
    X = np.where(batch[:, None] == 0, np.nan, rng.normal(size=(120, 2)))
    y = 3 * (batch == 0) + rng.normal(size=120)
    assert "tied to the response" in get_remarks(X, y)
    table = ms.screen(X, y, covariates=batch.astype(str), pvalues=True).to_frame()
    assert (table.pvalue_missing == 1).all()


@pytest.mark.parametrize("method", ["mdc", "sirs", "omnibus", "adaptive"])
def test_summary_names_columns_with_informative_missingness(rng, method):
    is_case = np.arange(100) < 40
    X = pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("g").mask(rng.random((100, 30)) < 0.2)
    assert "tied" not in get_remarks(X, 1.0 * is_case, method=method)
    X["g7"] = np.where(is_case, rng.normal(size=100), np.nan)
    assert get_remarks(X, 1.0 * is_case, method=method).endswith("no score shows, in 'g7'.")


def test_weak_missingness_of_a_text_column_is_reported(rng):
    is_missing = rng.random(3000) < 0.1
    y = rng.random(3000) < np.where(is_missing, 0.25, 0.05)
    X = pd.DataFrame({"grade": np.where(is_missing, None, rng.choice(list("abc"), 3000))})
    assert "no score shows, in 'grade'." in get_remarks(X, y)
    assert "pvalue_missing" not in ms.screen(X, y).to_dict()
    assert "pvalue_missing" not in ms.screen(X.fillna("a"), y, pvalues=True).to_dict()
