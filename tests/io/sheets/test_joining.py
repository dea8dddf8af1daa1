import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mdcscreen.errors import InputError
from mdcscreen.io import read

DATA = "mouse,a\ns1,0.5\ns2,1.5\ns3,2.5\n"
NUMBERED = "gene,1,2,3\ng1,5,6,7\ng2,8,9,4\n"


def test_samples_are_matched_by_id_and_unmatched_ids_are_reported(read_text):
    data = read_text(DATA, sheet="y,diet,name\n30,rich,s3\n90,lean,s9\n10,lean,s1\n")
    assert_array_equal(data.variable("y"), [10, np.nan, 30])
    assert data.variable("diet").tolist() == ["lean", None, "rich"]
    assert "Samples in the data but not in sheet.csv: 's2'." in data.notes
    assert "Samples in sheet.csv but not in the data: 's9'." in data.notes
    assert [path.name for path in data.paths] == ["data.csv", "sheet.csv"]


def test_numeric_ids_keep_their_spelling(read_text):
    data = read_text("mouse,a\n007,1\n7,2\n12,3\n", sheet="mouse,y\n7,0.2\n12,0.3\n007,0.1\n")
    assert (data.names, data.variable("y").tolist()) == (["a"], [0.1, 0.2, 0.3])


@pytest.mark.parametrize("header", [",mouse,y", "X,id,y"])
def test_sheet_row_numbers_are_not_used_as_ids(read_text, header):
    sheet = header + "\n1,3,30\n2,1,10\n3,8,80\n"
    data = read_text(NUMBERED, sheet=sheet, features_in_rows=True)
    assert_array_equal(data.variable("y"), [10, np.nan, 30])


def test_exclude_and_categorical_apply_to_the_sheet(read_text):
    sheet = "id,age,site\ns1,50,1\ns2,90+,2\ns3,61,1\n"
    with pytest.raises(InputError, match=r"sheet\.csv: line 3: '90\+' in 'age'"):
        read_text(DATA, sheet=sheet).variable("age")
    assert read_text(DATA, sheet=sheet).variable("site").tolist() == [1, 2, 1]
    data = read_text(DATA, sheet=sheet, exclude=["age"], categorical=["site"])
    assert "age" not in data.variables
    assert data.variable("site").tolist() == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("data", "sheet", "message"),
    [
        (DATA, "id,y\nt1,1\nt2,2\nt3,3\n", "no column contains the data's sample IDs"),
        (DATA, "id,y\ns1,1\ns1,2\ns3,3\n", "repeat in the sheet: 's1'"),
        (DATA, "id,y,y\ns1,1,2\ns2,2,3\n", "more than one column is named 'y'"),
        (",a\ns1,1\ns1,2\ns3,4\n", "id,y\ns1,1\ns3,3\n", "repeat in the data: 's1'"),
        ("a,b\n0.5,1\n1.5,2\n", "id,y\n1,5\n2,6\n", "the data has no sample IDs"),
        ("id,a\n1,5\n2,6\n3,4\n", "X,mouse\n1,3\n2,1\n3,2\n", "both 'X' and 'mouse'"),
    ],
)
def test_ambiguous_or_failed_match_is_rejected(read_text, data, sheet, message):
    with pytest.raises(InputError, match=message):
        read_text(data, sheet=sheet).variable("y")


def test_an_array_is_matched_by_row_numbers(tmp_path, write_file):
    path = tmp_path / "x.npy"
    np.save(path, np.eye(3))
    for sheet in ("row,y\n2,30\n0,10\n1,20\n", "row,y\n3,30\n1,10\n2,20\n"):
        assert read(path, samples=write_file(sheet)).variable("y").tolist() == [10, 20, 30]
    with pytest.raises(InputError, match="numbers its 3 rows"):
        read(path, samples=write_file("row,y\n1,10\n2,20\n"))
