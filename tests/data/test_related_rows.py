import numpy as np
import pandas as pd
import pytest

from mdcscreen.data.inputs import (
    stack_variables,
    validate_inputs,
    validate_predictors,
    validate_variables,
)
from mdcscreen.errors import InputError
from mdcscreen.io import read_kinship

IDS = list("abcdefgh")


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(8, 3)), IDS, ["u", "v", "y"])


@pytest.fixture
def matrix(rng):
    return np.cov(rng.normal(size=(8, 20)))


def test_subjects_are_coded_and_not_scored(frame):
    inputs = validate_inputs(frame.assign(donor=[*"zzq", None, *"qkkz"]), "y", subjects="donor")
    assert inputs.subjects.tolist() == [2, 2, 1, 1, 0, 0, 2]
    assert (inputs.dropped_row_count, inputs.data.names) == (1, ["u", "v"])
    assert inputs.select_rows(np.arange(4)).subjects.tolist() == [1, 1, 0, 0]


def test_kinship_is_aligned_by_label_and_restricted_to_complete_rows(frame, matrix):
    labeled = pd.DataFrame(matrix, IDS, IDS).iloc[::-1, [3, 1, 2, 0, 7, 6, 5, 4]]
    frame.loc["b", "y"] = np.nan
    expected = np.delete(np.delete(matrix, 1, 0), 1, 1)
    for X, kinship in [(frame, matrix), (frame, labeled), (frame.drop("b"), labeled)]:
        inputs = validate_inputs(X, "y", kinship=kinship)
        np.testing.assert_array_equal(inputs.kinship, expected)
    np.testing.assert_array_equal(inputs.select_rows(np.arange(5)).kinship, expected[:5, :5])
    assert validate_inputs(frame, "y", kinship=True).select_rows(np.arange(5)).kinship is True


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda k: k[:7], "square"),
        (lambda k: "k.txt", "square"),
        (lambda k: k[:7, :7], "7 rows and no sample IDs"),
        (np.tril, "not symmetric"),
        (lambda k: k * np.nan, "missing or infinite"),
        (lambda k: pd.DataFrame(k, [*"abcdefgz"], [*"abcdefgz"]), "such as 'h'"),
    ],
)
def test_invalid_kinship_is_rejected(frame, matrix, corrupt, message):
    with pytest.raises(InputError, match=message):
        validate_inputs(frame, "y", kinship=corrupt(matrix))


def test_kinship_files(frame, matrix, tmp_path):
    np.savetxt(tmp_path / "k.cXX.txt", matrix, delimiter="\t")
    np.save(tmp_path / "k.npy", matrix)
    pd.DataFrame(matrix, IDS, IDS).iloc[::-1, ::-1].to_csv(tmp_path / "k.csv")
    lower_triangle = (
        "\t".join(map(str, row[: index + 1])) for index, row in enumerate(matrix[::-1, ::-1])
    )
    (tmp_path / "k.rel").write_text("\n".join(lower_triangle))
    (tmp_path / "k.rel.id").write_text("#FID\tIID\n" + "".join(f"f\t{id_}\n" for id_ in IDS[::-1]))
    for name in ("k.cXX.txt", "k.npy", "k.csv", "k.rel"):
        inputs = validate_inputs(frame, "y", kinship=read_kinship(tmp_path / name))
        np.testing.assert_allclose(inputs.kinship, matrix)


def test_measures_use_the_same_validation(frame):
    labels = pd.Series([*"aab", None, *"bcca"])
    x, y = validate_variables(x=frame, y=labels)
    np.testing.assert_array_equal(stack_variables(x), frame.drop("d"))
    np.testing.assert_array_equal(stack_variables(y), np.eye(3)[[0, 0, 1, 1, 2, 2, 0]])
    with pytest.raises(InputError, match="index of `y` differs"):
        validate_variables(x=frame, y=frame.y[::-1])


def test_integer_labels_match_the_same_ids_as_text(frame):
    X = frame.set_axis(list("12345678"))
    y = frame.y.set_axis(range(1, 9))
    assert len(validate_inputs(X, y).row_indices) == 8
    with pytest.raises(InputError, match="another order"):
        validate_inputs(X, y[::-1])


def test_predictors_are_validated_without_a_response(frame):
    frame.loc["b", "v"] = np.nan
    frame.loc["c", "y"] = np.nan
    inputs = validate_predictors(frame, covariates="V", response_names=["y"])
    expected_rows = [0, 2, 3, 4, 5, 6, 7]
    assert (inputs.responses, inputs.event, inputs.data.names) == ({}, None, ["u"])
    assert inputs.row_indices.tolist() == expected_rows
    np.testing.assert_array_equal(inputs.covariates["v"], frame.v.drop("b"))
    assert validate_predictors(frame).data.shape == frame.shape
    with pytest.raises(InputError, match="'y' is named twice"):
        validate_predictors(frame, subjects="y", response_names=["y"])
