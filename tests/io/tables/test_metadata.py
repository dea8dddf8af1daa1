"""Rows and columns that describe the data are skipped and listed."""

import numpy as np
import pytest

from mdcscreen.errors import InputError
from mdcscreen.io import read

GCT = (
    "#1.3\n2\t3\t2\t2\nid\tsymbol\tlength\ts1\ts2\ts3\n"
    "arm\tna\tna\ta\tb\tna\ndose\tna\tna\t0.5\t-666\t2\n"
    "g1\tA\t100\t1\t2\t3\ng2\tB\t200\t4\t5\t7\n"
)


@pytest.mark.parametrize(
    ("id_name", "row", "description"),
    [
        ("sample", "#q2:types,categorical,numeric", "types"),
        ("#SampleID", "#q2:types,categorical,numeric", "types"),
        ("NAME", "TYPE,group,numeric", "types"),
        ("sample", "<chr>,<fct>,<dbl>", "types"),
        ("sample", "# measured in May", "comment"),
        ("sample", "#label,Batch,Acidity", "comment"),
    ],
)
def test_row_below_the_header_is_skipped(read_text, id_name, row, description):
    data = read_text(f"{id_name},batch,ph\n{row}\na,1,5.5\nb,2,6.5\nc,1,7\nd,2,6\n")
    assert data.sample_ids == list("abcd")
    assert data.variable("ph").tolist() == [5.5, 6.5, 7, 6]
    assert data.variable("batch").tolist() == (
        list("1212") if description == "types" else [1, 2] * 2
    )
    assert f"Skipped the {description} on line 2." in data.notes


@pytest.mark.parametrize(
    "rows",
    [
        "#1,a\n#2,b\n#3,a\n",
        "#ff0,a\n#f0f,b\n#0ff,a\n",
        "#N/A,a\n2.5,b\n3.5,a\n",
        "m1,continuous\nm2,pulsed\nm3,pulsed\n",
    ],
)
def test_data_that_resembles_metadata_is_kept(read_text, rows):
    assert read_text(f"key,regimen\n{rows}").shape[0] == 3


def test_comments_among_the_rows_are_counted(read_text):
    data = read_text("x,y,z\n5,2,1\n# a pause\n3,4,1\n9,1,2\n# the end\n")
    assert data.variable("x").tolist() == [5, 3, 9]
    assert data.notes == ("Comment lines skipped: 2, from line 3.",)


@pytest.mark.parametrize(
    "names", [["__no_feature"], ["N_unmapped", "N_ambiguous"], ["no_feature", "ambiguous"]]
)
def test_quantifier_summaries_are_not_features(read_text, names):
    rows = [f"{name},{index},5,9\n" for index, name in enumerate(["g1", *names, "g2"])]
    content = "gene,s1,s2,s3\n" + "".join(rows)
    data = read_text(content, features_in_rows=True)
    assert data.names == ["g1", "g2"]
    assert data.variable(names[0]).tolist() == [1, 5, 9]
    assert all(repr(name) in data.notes[-1] for name in names)
    assert read_text(content, features_in_rows=True, exclude=names).names == ["g1", "g2"]


def test_quantifier_summaries_in_columns(read_text):
    assert read_text("ambiguous,__no_feature\n5,2\n3,4\n").names == ["ambiguous"]


def test_annotations_that_follow_the_samples(read_text):
    content = "protein,s1,s2,s3,spectra,reverse,peptides\n"
    content += "P1,1,2,3,9,,1\nP2,4,5,7,8,+,1;2\nP3,2,2,1,7,,3\n"
    data = read_text(content, sheet="sample,y\ns1,1\ns3,2\n", features_in_rows=True)
    assert data.sample_ids == ["s1", "s2", "s3"]
    assert list(data.annotations) == ["spectra", "reverse", "peptides"]


@pytest.mark.parametrize("features_in_rows", [False, True])
def test_gct_metadata_rows_are_variables(write_file, features_in_rows):
    data = read(write_file(GCT, "x.gct"), features_in_rows=features_in_rows)
    assert (data.names, data.sample_ids) == (["g1", "g2"], ["s1", "s2", "s3"])
    assert list(data.annotations) == ["symbol", "length"]
    assert data.variable("arm").tolist() == ["a", "b", None]
    np.testing.assert_array_equal(data.variable("dose"), [0.5, np.nan, 2])


def test_gct_1_2(write_file):
    content = "#1.2\n2\t2\nName\tDescription\ts1\ts2\ng1\tna\t1\t2\ng2\tna\t4\t5\n"
    assert read(write_file(content, "x.gct")).variable("g2").tolist() == [4, 5]


def test_truncated_gct_is_rejected(write_file):
    with pytest.raises(InputError, match="line 2 declares 3 features"):
        read(write_file(GCT.replace("\n2\t3", "\n3\t3"), "x.gct"))


@pytest.mark.parametrize("template", ["2{}/04/83", "23-11-0{}", "99-11-0{}", "1{}-Jan-68 10:30"])
def test_two_digit_years_are_rejected(read_text, template):
    content = "born,x\n" + "".join(f"{template.format(day)},{day**2}\n" for day in (3, 5, 4))
    with pytest.raises(InputError, match="in 'born' has a two-digit year"):
        read_text(content)
    assert read_text(content, exclude="born").names == ["x"]


def test_counting_column_is_scored_unless_it_is_named_as_an_id(read_text):
    rows = "1,5\n2,3\n3,9\n4,1\n"
    assert read_text(f"week,y\n{rows}").names == ["week", "y"]
    assert read_text(f"No,y\n{rows}").names == ["y"]
