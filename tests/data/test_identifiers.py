"""IDs are never scored, and repeated or rewritten IDs are refused."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mdcscreen as ms
from mdcscreen.cli import main
from mdcscreen.data.sources.memory import ArraySource

ROW_COUNT = 40


def create_frame(**columns):
    values = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    frame = pd.DataFrame({**columns, "a": values[:, 0], "b": values[:, 1]})
    return frame.assign(y=np.arange(ROW_COUNT) + values[:, 2])


def write_table(frame, path):
    frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(("name", "template"), [("record_id", None), ("USUBJID", "p{}")])
def test_repeated_id_is_not_scored_and_blocks_an_error_rate(tmp_path, is_file, name, template):
    ids = [template.format(row // 4) if template else row // 4 for row in range(ROW_COUNT)]
    X = create_frame(**{name: ids})
    if is_file:
        X = ms.read(write_table(X, tmp_path / "visits.csv"))
    assert sorted(ms.screen(X, "y").selected_names) == ["a", "b"]
    for options in ({"pvalues": True}, {"keep": ms.NoiseFloor()}):
        with pytest.raises(ms.InputError, match=f"'{name}' repeat.*`subjects`"):
            ms.screen(X, "y", **options)
    assert len(ms.screen(X, "y", pvalues=True, subjects=name).pvalues) == 2
    if is_file:
        excluded = ms.read(tmp_path / "visits.csv", exclude=[name])
        assert len(ms.screen(excluded, "y", pvalues=True).pvalues) == 2


def test_id_in_a_frame_keeps_the_indices_of_later_columns():
    frame = create_frame(id=range(ROW_COUNT))
    result = ms.screen(frame.drop(columns="y"), frame.b, pvalues=True, keep=1)
    assert result.selected.tolist() == [2]
    assert result.scores[0] == 0


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize("name", ["week", "patient"])
def test_predictor_that_resembles_an_id_is_scored(tmp_path, is_file, name):
    rows = np.arange(ROW_COUNT)
    X = create_frame(**{name: rows + 1 if name == "week" else rows // 20})
    if is_file:
        X = ms.read(write_table(X, tmp_path / "table.csv"))
    assert ms.screen(X, "y").selected_names[0] == name


def read_with_sheet(tmp_path, data_ids, sheet):
    table = pd.DataFrame({"sample_id": data_ids, "a": np.sqrt(np.arange(len(data_ids)))})
    sheet_path = write_table(pd.DataFrame(sheet), tmp_path / "sheet.csv")
    return ms.read(write_table(table, tmp_path / "table.csv"), samples=sheet_path)


def test_repeated_subject_in_a_sheet_blocks_an_error_rate(tmp_path):
    rows = np.arange(ROW_COUNT)
    ids = [f"s{row}" for row in rows]
    sheet = {"sample": ids, "patient_id": rows // 2, "plate_id": rows // 8, "y": np.sin(rows)}
    with pytest.raises(ms.InputError, match="IDs in 'patient_id' repeat"):
        ms.screen(read_with_sheet(tmp_path, ids, sheet), "y", pvalues=True)


@pytest.mark.parametrize("matched_count", [0, 5])
@pytest.mark.parametrize(
    ("data_id", "sheet_id"),
    [
        ("X0A", "0A"),
        ("C.16", "C-16"),
        ("937", "000937"),
        ("S7", "S007"),
        ("100000", "1e+05"),
        ("204567890123", "2.04568E+11"),
        ("ab-1", "AB-1"),
        ("TCGA-AB-01-11", "TCGA-AB-01"),
        ("run1_s9", "s9"),
    ],
)
def test_rewritten_ids_are_refused_with_one_pair(tmp_path, matched_count, data_id, sheet_id):
    common_ids = [f"m{index}" for index in range(matched_count)]
    sheet = {"sample": [*common_ids, sheet_id, "u", "v"], "y": 1.5}
    with pytest.raises(ms.InputError, match="identically") as error:
        read_with_sheet(tmp_path, [*common_ids, data_id, "w", "z"], sheet)
    assert repr(data_id) in str(error.value)
    assert repr(sheet_id) in str(error.value)


def test_different_samples_on_both_sides_are_only_listed(tmp_path):
    sheet = {"sample": ["s2", "s3", "s4", "s10", "t1"], "y": 1.5}
    data = read_with_sheet(tmp_path, ["s1", "s2", "s3", "s4"], sheet)
    np.testing.assert_array_equal(data.variable("y"), [np.nan, 1.5, 1.5, 1.5])


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"variable": ["age", "dose"], "s1": 1, "s2": 2, "s3": 3}, "samples in its columns"),
        ({"sample": ["s1", "s2", "s3"] * 2, "value": range(6)}, "several rows for each sample"),
    ],
)
def test_sheet_in_another_layout_is_diagnosed(tmp_path, sheet, message):
    with pytest.raises(ms.InputError, match=message):
        read_with_sheet(tmp_path, ["s1", "s2", "s3"], sheet)


def test_decimal_subject_labels_do_not_merge(tmp_path):
    donors = [f"1.{row // 4 + 1}" for row in range(ROW_COUNT)]
    path = write_table(create_frame(donor=donors), tmp_path / "table.csv")
    with pytest.raises(ms.InputError, match="`categorical`"):
        ms.screen(ms.read(path), "y", subjects="donor")
    result = ms.screen(ms.read(path, categorical=["donor"]), "y", subjects="donor", pvalues=True)
    expected = ms.screen(create_frame(), "y", subjects=np.arange(ROW_COUNT) // 4, pvalues=True)
    np.testing.assert_allclose(result.pvalues, expected.pvalues)


def test_subjects_flag_keeps_labels_as_typed(tmp_path):
    donors = [f"1.{row // 4 + 1}" for row in range(ROW_COUNT)]
    path = write_table(create_frame(donor=donors), tmp_path / "table.csv")
    outcome = CliRunner().invoke(main, ["screen", str(path), "-t", "y", "--subjects", "donor"])
    assert "Subjects: 10" in outcome.output


def test_sheet_is_matched_on_the_source_id(tmp_path):
    keys = [(f"s{row // 2}", str(row % 2 + 1)) for row in range(6)]
    source_ids = np.array([sid for _, sid in keys], dtype=object)
    data = ms.Dataset(
        ArraySource(np.eye(6)),
        variables={"SID": source_ids},
        sample_ids=[iid for iid, _ in keys],
        full_ids=[("0", iid) for iid, _ in keys],
    )
    lines = [f"{iid}\t{sid}\t{row}.5\n" for row, (iid, sid) in enumerate(keys)]
    (tmp_path / "a.pheno").write_text("".join(["#IID\tSID\th\n", *reversed(lines)]))
    joined = ms.read(data, samples=tmp_path / "a.pheno")
    np.testing.assert_array_equal(joined.variable("h"), np.arange(6) + 0.5)
