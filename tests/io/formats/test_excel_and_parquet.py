"""Excel and Parquet."""

import uuid
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from mdcscreen.data.convert import to_dataset
from mdcscreen.errors import InputError
from mdcscreen.io import read

FRAME = pd.DataFrame(
    {
        "y": [0.5, 2.5, np.nan, 4.5],
        "count": pd.array([7, None, 3, 3], dtype="Int32"),
        "diet": pd.Categorical(["rich", "lean", None, "rich"]),
        "ok": [True, False, True, True],
    },
    index=pd.Index([14, 11, 12, 19], name="id"),
)
WRITERS = {"xlsx": pd.DataFrame.to_excel, "parquet": pd.DataFrame.to_parquet}


@pytest.fixture(params=WRITERS)
def save_frame(request, tmp_path):
    def save_frame(frame):
        path = tmp_path / f"frame.{request.param}"
        WRITERS[request.param](frame, path)
        return path

    return save_frame


def test_frame_file_matches_its_csv(save_frame, read_text, read_source):
    data = read(save_frame(FRAME))
    text = read_text(FRAME.to_csv())
    assert data.sample_ids == text.sample_ids == ["14", "11", "12", "19"]
    assert (data.names, data.levels) == (text.names, text.levels)
    assert_array_equal(read_source(data.source), read_source(text.source))


def test_features_in_rows(save_frame, read_source):
    genes = pd.DataFrame({"s1": [1.5, 2], "s2": [np.nan, 4]}, index=["g1", "g2"])
    data = read(save_frame(genes), features_in_rows=True)
    assert (data.names, data.sample_ids) == (["g1", "g2"], ["s1", "s2"])
    assert_array_equal(read_source(data.source), genes.T)


def test_frame_file_as_sample_sheet(save_frame, write_file):
    data = read(write_file("id,a\n11,1\n19,2\n14,5\n"), samples=save_frame(FRAME))
    assert data.variable("diet").tolist() == ["lean", "rich", "rich"]


def test_string_in_a_numeric_column_is_rejected(save_frame):
    with pytest.raises(InputError, match=r"(line 3|row 2): 'x' in 'a'"):
        read(save_frame(pd.DataFrame({"a": ["1", "x", *map(str, range(3, 20))]})))


def test_text_columns_are_not_parsed_as_numbers(save_frame):
    codes = ["01", "001", "1", "01"] * 3
    assert read(save_frame(pd.DataFrame({"code": codes}))).variable("code").tolist() == codes


def test_workbook_numbers_stored_as_text_are_parsed(tmp_path):
    frame = pd.DataFrame({"count": np.arange(40) * 7 % 40, "x": np.arange(40) % 4 / 2})
    frame.astype(str).to_excel(tmp_path / "x.xlsx", index=False)
    assert_array_equal(read(tmp_path / "x.xlsx").source.read(0, 2), frame)


def test_dates_and_durations_are_converted_to_days(save_frame, read_text):
    start = pd.to_datetime(["1970-01-03 12:00", "1969-12-31 00:00", None, "1970-01-01 00:00"])
    frame = FRAME.assign(start=start, stay=pd.to_timedelta([2.5, 1, None, 0.25], unit="D"))
    for data in (read(save_frame(frame)), read_text(frame.to_csv()), to_dataset(frame)):
        assert_array_equal(data.variable("start"), [2.5, -1, np.nan, 0])
        assert_array_equal(data.variable("stay"), [2.5, 1, np.nan, 0.25])


def test_a_frame_and_its_files_have_the_same_notes(tmp_path, read_text):
    frame = FRAME.reset_index(drop=True).assign(day=pd.date_range("2020", periods=4))
    frame.to_parquet(tmp_path / "x.parquet")
    frame.to_feather(tmp_path / "x.feather")
    frame.to_excel(tmp_path / "x.xlsx", index=False)
    expected = to_dataset(frame)
    assert expected.notes == ("Read as categories: 'diet', 'ok'.", "Read as days: 'day'.")
    for data in (read_text(frame.to_csv(index=False)), *map(read, tmp_path.glob("x.*"))):
        assert (data.names, data.levels) == (expected.names, expected.levels)
        assert data.notes == expected.notes


def test_parquet_types(tmp_path):
    ids = [uuid.UUID(int=row).bytes for row in range(4)]
    table = {
        "key": pa.array(ids, pa.binary(16)).cast(pa.uuid()),
        "place": ["NA", "na", "NA", None],
        "chromosome": pa.array(["1", "2", "X", "3"]).dictionary_encode(),
        "price": [Decimal("1.25"), None, Decimal("2"), Decimal("3")],
        "extra": [{"a": 1, "b": 2}] * 4,
        "y": [5.5, 6, 7, 8],
    }
    pq.write_table(pa.table(table), tmp_path / "x.parquet")
    data = read(tmp_path / "x.parquet", exclude="extra")
    assert data.sample_ids[3] == str(uuid.UUID(int=3))
    assert data.levels == {0: ["NA", "na"], 1: ["1", "2", "3", "X"]}
    assert_array_equal(data.source.take(np.array([2, 3])).T, [[1.25, np.nan, 2, 3], table["y"]])


def test_range_index_provides_sample_ids(tmp_path, write_file):
    FRAME.set_axis(pd.RangeIndex(7, 11, name="pid")).to_parquet(tmp_path / "x.parquet")
    data = read(tmp_path / "x.parquet", samples=write_file("pid,w\n10,4\n9,3\n8,2\n7,1\n"))
    assert data.variable("w").tolist() == [1, 2, 3, 4]


def test_partitioned_parquet_directory(tmp_path):
    frame = pd.DataFrame({"y": [0.5, 2, 3], "site": ["a", "b", "b"]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["site"], index=False)
    data = read(tmp_path / "parts")
    assert {name: data.variable(name).tolist() for name in data.names} == frame.to_dict("list")


@pytest.fixture
def worksheet():
    worksheet = openpyxl.Workbook().active
    for row in [["A trial"], ["y", "arm", "z"], *([row / 4, None, 7 - row] for row in range(4))]:
        worksheet.append(row)
    worksheet.merge_cells("A1:C1")
    return worksheet


def test_merged_range_fills_all_its_cells(tmp_path, worksheet):
    worksheet["B3"] = "low"
    worksheet["B6"] = "high"
    worksheet.merge_cells("B3:B5")
    worksheet.parent.save(tmp_path / "x.xlsx")
    assert read(tmp_path / "x.xlsx").variable("arm").tolist() == ["low", "low", "low", "high"]


def test_formula_without_cached_value_is_rejected(tmp_path, worksheet):
    worksheet["B4"] = "=A4*2"
    worksheet.parent.save(tmp_path / "x.xlsx")
    with pytest.raises(InputError, match="the formula in B4 has no saved value"):
        read(tmp_path / "x.xlsx")
    assert read(tmp_path / "x.xlsx", exclude="arm").names == ["y", "z"]


def test_truncated_file_is_rejected(save_frame):
    path = save_frame(FRAME)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{path.name}: the file is damaged or truncated"):
        read(path)


def test_the_largest_worksheet_is_read_and_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"about": ["trial"]}).to_excel(workbook, sheet_name="cover")
        FRAME.to_excel(workbook, sheet_name="mice", startrow=2, startcol=1)
    data = read(tmp_path / "book.xlsx")
    assert data.names == list(FRAME)
    assert data.notes[0] == "Read 'mice', the largest of 2 worksheets."


def test_parquet_stays_on_disk(tmp_path, rng, small_spans, check_disk_source):
    X = rng.normal(size=(50, 30)).astype(np.float32)
    frame = pd.DataFrame(X).add_prefix("gene.")
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=16)
    check_disk_source(read(tmp_path / "x.parquet").source, X)


def test_nested_parquet_column_is_rejected(tmp_path):
    pd.DataFrame({"a": [[1, 2], [3]]}).to_parquet(tmp_path / "x.parquet")
    with pytest.raises(InputError, match="column 'a' has the type List"):
        read(tmp_path / "x.parquet")
