"""`missing_values` in every format, and the markers of clinical exports."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import mdcscreen as ms

VALUES = np.array([[0, 1.5, -999], [2, -999, 3], [-999, 0, 4], [1, 7, 0]])
EXPECTED = np.where(VALUES == -999, np.nan, VALUES)
FRAME = pd.DataFrame(VALUES, columns=list("abc"))
WRITERS = {
    "x.csv": lambda path: FRAME.to_csv(path, index=False),
    "x.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "x.parquet": FRAME.to_parquet,
    "x.npy": lambda path: np.save(path, VALUES),
    "x.h5ad": anndata.AnnData(sparse.csr_matrix(VALUES)).write_h5ad,
}


@pytest.mark.parametrize("file_name", WRITERS)
def test_code_is_missing_in_files(tmp_path, read_source, file_name):
    WRITERS[file_name](tmp_path / file_name)
    data = ms.read(tmp_path / file_name, missing_values=["-999.0"])
    assert_array_equal(read_source(data.source), EXPECTED)
    assert_array_equal(data.source.take(np.array([2, 0])), EXPECTED[:, [2, 0]])
    assert "Read as missing: '-999.0'." in data.notes


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("code", [-999, 0])
def test_code_is_missing_in_memory(read_source, convert, code):
    X = convert(VALUES)
    data = ms.read(X, missing_values=code)
    assert_array_equal(read_source(data.source), np.where(code == VALUES, np.nan, VALUES))
    assert_array_equal(read_source(ms.read(X).source), VALUES)


def test_code_matches_in_single_precision():
    data = ms.read(np.float32([[-99.9], [1]]), missing_values=[-99.9])
    assert_array_equal(data.variable("x0"), [np.nan, 1])


@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
def test_scores_equal_those_with_nan(rng, convert):
    genotypes = rng.integers(-1, 3, size=(60, 20)).astype(np.int8)
    y = rng.normal(size=60)
    expected = ms.screen(np.where(genotypes < 0, np.nan, genotypes), y)
    actual = ms.screen(ms.read(convert(genotypes), missing_values=[-1]), y)
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-5)


def test_markers_are_masked_before_types_are_inferred(read_text):
    content = "id,x,arm,day\n9,1.5,a,2024-01-13\n10,ND,9,9\n11,9,b,2024-01-15\n12,3,ND,2024-01-16\n"
    data = read_text(content, sheet="id,w\n9,ND\n10,2\n11,9\n12,4\n", missing_values=["ND", 9])
    assert data.sample_ids == ["9", "10", "11", "12"]
    assert_array_equal(data.variable("x"), [1.5, np.nan, np.nan, 3])
    assert data.variable("arm").tolist() == ["a", None, "b", None]
    assert_array_equal(np.isnan(data.variable("day")), [False, True, False, False])
    assert_array_equal(data.variable("w"), [np.nan, 2, np.nan, 4])


def test_labels_are_masked_but_category_codes_are_not():
    frame = pd.DataFrame({"arm": ["a", "b", "unknown", "c"], "x": [1, 2, 3, 4]})
    data = ms.read(frame, missing_values=["unknown", 1])
    assert data.variable("arm").tolist() == ["a", "b", None, "c"]
    assert data.levels == {0: ["a", "b", "c"]}


def test_anndata_variables_are_masked():
    obs = pd.DataFrame({"age": [30, -999, 40, 50], "arm": list("ab?a")}, index=list("wxyz"))
    data = ms.read(anndata.AnnData(VALUES, obs), missing_values=[-999, "?"])
    assert_array_equal(data.variable("age"), [30, np.nan, 40, 50])
    assert data.variable("arm").tolist() == ["a", "b", None, "a"]


def test_only_an_empty_list_allows_sentinels():
    assert ms.read(VALUES, missing_values=[]).allows_sentinels
    assert not ms.read(VALUES).allows_sentinels


@pytest.mark.parametrize("marker", ["[Not Available]", "[not evaluated]", "[Unknown]", "'--"])
def test_clinical_markers_are_missing(read_text, marker):
    data = read_text(f"age,stage\n{marker},[I]\n40,{marker}\n50,II\n60,II\n")
    assert_array_equal(data.variable("age"), [np.nan, 40, 50, 60])
    assert data.variable("stage").tolist() == ["[I]", None, "II", "II"]
