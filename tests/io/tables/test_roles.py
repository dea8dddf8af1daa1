import gzip
from datetime import date, timedelta
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mdcscreen.errors import InputError
from mdcscreen.io import read
from mdcscreen.io.tables.summaries import find_summary_row


def format_csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


Y = [0.5, 2.5, 1.5, 4.5]


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("mouse", ["d", "b", "c", "a"]),
        ("X", ["1", "2", "3", "4"]),
        ("sample_id", ["007", "12", "90071992547409931", "3"]),
        ("PatientID", ["101", "102", "103", "103b"]),
        ("Unnamed: 0", ["5", "2", "8", "0"]),
    ],
)
def test_id_column_becomes_sample_ids_and_a_variable(read_text, name, ids):
    data = read_text(format_csv(**{name: ids}, y=Y))
    assert (data.names, data.sample_ids) == (["y"], ids)
    assert len(data.variable(name)) == 4
    assert "row labels" in data.notes[0]


def test_distinct_integers_are_not_ids(read_text):
    data = read_text(format_csv(y=[143, 84, 98, 83], dose=[1, 2, 3, 4], ID1=[4, 9, 2, 7]))
    assert (data.names, data.sample_ids, data.notes) == (["y", "dose", "ID1"], None, ())


def test_id_column_takes_precedence_over_row_numbers(read_text):
    data = read_text(format_csv(X=[1, 2, 3, 4], y=Y, name="abcd"))
    assert (data.names, data.sample_ids) == (["y"], list("abcd"))


def test_text_becomes_codes_of_sorted_labels(read_text, read_source):
    data = read_text(
        format_csv(pain=["none", "NA", "mild", " none"], ok=["TRUE", "true", "False", ""])
    )
    assert data.levels == {0: ["mild", "none"], 1: ["False", "True"]}
    assert_array_equal(read_source(data.source).T, [[1, np.nan, 0, 1], [1, 1, 0, np.nan]])


def test_a_table_of_text_keeps_its_header(read_text):
    data = read_text(",rs1,rs2\ns1,AA,AB\ns2,AB,AB\ns3,AA,BB\n")
    assert (data.names, data.sample_ids) == (["rs1", "rs2"], ["s1", "s2", "s3"])


def test_first_row_of_missing_values_is_not_a_header(read_text):
    assert read_text(",a,b\ns1,NA,NA\ns2,1,2\ns3,3,4\n").names == ["a", "b"]


def test_names_may_repeat_or_be_ordered_numbers(read_text):
    assert read_text("a,a,,b\n5,2,7,3\n4,5,7,6\n").names == ["a", "a", "column 3", "b"]
    assert read_text("900,902,904\n5,2,3\n4,5,6\n").names == ["900", "902", "904"]


def test_exclude_and_categorical_suppress_invalid_value_errors(read_text):
    text = format_csv(y=Y, stage=[1, 2, "2b", 1], site=[10, 2, "", 10])
    assert read_text(text, exclude="stage").names == ["y", "site"]
    data = read_text(text, categorical=["stage", "site"], exclude=["y"])
    assert data.levels == {0: ["1", "2", "2b"], 1: ["2", "10"]}
    assert data.variable("site").tolist() == ["10", "2", None, "10"]


def test_exclude_is_validated(read_text):
    with pytest.raises(InputError, match="no column named 'wieght'; did you mean 'weight'"):
        read_text(format_csv(y=Y, weight=Y), exclude=["wieght"])
    with pytest.raises(InputError, match="leaves no column"):
        read_text(format_csv(y=Y, weight=Y), exclude=["y", "weight"])


GENES = "gene,about,s1,s2,s3\ng1,kinase,1,2,3\ng2,unknown,4,NA,6\nclass,,a,b,a\n"


def test_features_in_rows(read_text, read_source):
    data = read_text(GENES, features_in_rows=True)
    assert (data.names, data.sample_ids) == (["g1", "g2", "class"], ["s1", "s2", "s3"])
    assert_array_equal(read_source(data.source).T, [[1, 2, 3], [4, np.nan, 6], [0, 1, 0]])
    assert data.annotations["about"].tolist() == ["kinase", "unknown", None]


def test_with_features_in_rows_either_kind_of_name_can_be_excluded(read_text):
    data = read_text(GENES, features_in_rows=True, exclude=["s2", "g1", "about"])
    assert (data.names, data.sample_ids, data.annotations) == (["g2", "class"], ["s1", "s3"], {})


def test_invalid_value_location_with_features_in_rows(read_text):
    with pytest.raises(InputError, match="line 3, under 's2': 'low' in 'g2'"):
        read_text(GENES.replace("NA", "low"), features_in_rows=True)


@pytest.mark.parametrize("name", ["NO", "plasma_NO", "index", "case"])
def test_serial_number_name_requires_nondecreasing_values(read_text, name):
    assert read_text(format_csv(y=Y, **{name: [82, 7, 16, 23]})).names == ["y", name]
    assert read_text(format_csv(y=Y, **{name: [7, 16, 23, 82]})).names == ["y"]


def test_names_and_levels_that_start_with_a_number(read_text):
    data = read_text(format_csv(y=Y, tube=["1T", "1N", "2T", "2N"], dose=["5 mg", "10 mg"] * 2))
    assert (data.sample_ids[0], data.levels) == ("1T", {1: ["10 mg", "5 mg"]})


def test_numeral_labels_are_preserved_verbatim(read_text):
    codes = ["1.10", "1.1", "01", "1"]
    assert read_text(format_csv(y=Y, k=codes), categorical="k").variable("k").tolist() == codes
    transposed = read_text(
        f"gene,a,b,c,d\nk,{','.join(codes)}\n", features_in_rows=True, categorical="k"
    )
    assert transposed.variable("k").tolist() == codes
    mixed = [*"abc", "01", "1"] * 2
    assert read_text(format_csv(y=np.arange(10) / 4, k=mixed)).variable("k").tolist() == mixed


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y", "%d/%m/%Y %H:%M"],
)
def test_dates_are_converted_to_days(read_text, date_format):
    days = [18_000, 18_020, 18_400, 18_003]
    dates = [f'"{date(1970, 1, 1) + timedelta(day):{date_format}}"' for day in days]
    assert read_text(format_csv(visit=dates, y=Y)).variable("visit").tolist() == days


@pytest.mark.parametrize("summary", [np.sum, np.mean, partial(np.std, ddof=1)])
def test_summary_row_is_detected_from_its_values(read_text, rng, summary):
    X = rng.normal(10, 3, size=(20, 4))
    rows = np.vstack([X, summary(X, axis=0)]).round(2)
    names = [*(f"s{row}" for row in range(20)), "合計"]
    with pytest.raises(InputError, match="line 22: '合計' looks like a summary"):
        read_text(format_csv(id=names, **dict(zip("abcd", rows.T, strict=True))))
    with pytest.raises(InputError, match="column '合計' looks like a summary"):
        read_text(
            format_csv(id="abcd", **dict(zip(names, rows, strict=True))), features_in_rows=True
        )


def test_ordinary_rows_are_not_summaries(rng):
    for _ in range(100):
        shape = rng.integers(5, 30), rng.integers(1, 6)
        for X in (rng.poisson(0.4, shape), rng.normal(size=shape).round(1), rng.pareto(1, shape)):
            assert find_summary_row(X.astype(float), []) is None


def test_features_are_named_by_text_and_not_by_row_numbers(read_text):
    data = read_text(",gene,s1,s2\n1,a,5,6\n3,b,7,9\n4,c,1,2\n", features_in_rows=True)
    assert (data.names, data.annotations) == (list("abc"), {})


@pytest.mark.parametrize("name", ["counts.txt", "expression.bed.gz"])
def test_columns_before_the_sheets_samples_are_annotations(write_file, name):
    text = "#chr start gene s1 s2 s3\n1 100 a 5 6 7\n1 300 b 1 9 4\n".replace(" ", "\t").encode()
    path = write_file(gzip.compress(text), name)
    data = read(path, features_in_rows=True, samples=write_file("id,y\ns1,1\ns2,5\ns3,2\n"))
    assert (data.names, data.sample_ids) == (["a", "b"], ["s1", "s2", "s3"])
    assert data.annotations["start"].tolist() == [100, 300]
