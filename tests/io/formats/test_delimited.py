import bz2
import csv
import gzip
import io
import sys
from compression import zstd
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mdcscreen.data.sources import disk
from mdcscreen.errors import InputError
from mdcscreen.io import read
from mdcscreen.io.formats.delimited import parser
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.convert import convert_table

PLAIN = "y,a,b\n1.5,20,-3\n2.25,7,0.5\n-4,11,6\n"
NUMBERS = [[1.5, 20, -3], [2.25, 7, 0.5], [-4, 11, 6]]
LINES = PLAIN.splitlines()

DIALECTS = {
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned": PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "padded": PLAIN.replace(",", " , "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": PLAIN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'y,a,b\n"1,5",20,-3\n"2,25",7,"0,5"\n-4,11,6\n',
    "byte-order mark": "\ufeff" + PLAIN,
    "CR": PLAIN.replace("\n", "\r"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "no last line end": PLAIN.strip(),
    "gzip": gzip.compress(PLAIN.encode()),
    "zstd": zstd.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "title": "Results of the trial\n\n" + PLAIN,
    "title with a comma": "Results, May\n" + PLAIN,
    "padded title": "Results,,\n,,\n" + PLAIN,
    "comments": "# one, two, three\n" * 500 + PLAIN,
    "savetxt": "# " + PLAIN,
    "savetxt with spaces": "# " + PLAIN.replace(",", " "),
    "empty rows": "\n" + PLAIN.replace("\n", "\n\n,,\n"),
    "dashes": PLAIN.replace("\n", "\n-,-,-\n", 1),
    "trailing delimiters": PLAIN.replace("\n", ",\n"),
    "trailing delimiters below": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "minus signs": PLAIN.replace("-", "−"),
    "R": '"y" "a" "b"\n' + "".join(f'"{i}" {LINES[i].replace(",", " ")}\n' for i in (1, 2, 3)),
    "pandas": "".join(f"{i},{line}\n" for i, line in zip(["", 7, 2, 5], LINES, strict=True)),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_table(read_text, read_source, dialect):
    data = read_text(DIALECTS[dialect])
    assert data.names == ["y", "a", "b"]
    assert_array_equal(read_source(data.source), NUMBERS)


def test_standard_input(monkeypatch, read_source):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode()))))
    data = read("-")
    assert_array_equal(read_source(data.source), NUMBERS)
    assert data.paths == ()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_text_requires_encoding(read_text, encoding):
    content = PLAIN.replace("a", "é").encode(encoding)
    with pytest.raises(InputError, match="`encoding`"):
        read_text(content)
    assert read_text(content, encoding=encoding).names == ["y", "é", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("y,a,b\n", "only one row"),
        (PLAIN + "1,2", "line 5 has 2 fields"),
        (PLAIN + "1,2,3,4\n", "line 5 has 4 fields"),
        (PLAIN + '1,2,"3\n', "line 5: a quote"),
        (PLAIN + "1,oops,3\n", "line 5: 'oops' in 'a'"),
        (PLAIN + "1,1_000,3\n", "line 5: '1_000' in 'a'"),
        (PLAIN + LINES[0], "line 5: 'y' in 'y'"),
        (PLAIN + "Total,38,3.5\n", "line 5: 'Total' looks like a summary"),
        (PLAIN.partition("\n")[2], "line 1 contains numbers"),
        (PLAIN.replace("y,", ""), "one field short"),
        ("y,a\n1,10%\n2,25%\n3,7%\n", "line 2: '10%'"),
        ("y\ta\n1\t1,234\n2\t5,678\n", "line 2: '1,234'"),
        ("y;a\n1;1.234\n2;5.678\n", "line 2: the separator in '1.234'"),
        ("y,a\n1,1.234\n2,609\n", "line 2: the separator in '1.234'"),
        ("y,a\n1,<0.5\n2,<1.5\n3,<2\n", "line 2: '<0.5' in 'a'"),
        ("y,a\n1,5 mg\n2,7 mg\n3,2.5 g\n", "line 2: '5 mg' in 'a'"),
        ("y,a\n1,80kg\n2,71kg\n3,66kg\n", "line 2: '80kg' in 'a'"),
        ("y,a\n1,1/2/2024\n2,3/4/2024\n", "'1/2/2024' in 'a' may have the day or the month"),
        ("y,a\n1,2024-01-02\n2,soon\n3,2024-03-04\n", "line 3: 'soon' in 'a' is not a date"),
        ("##fileformat=VCFv4.3\n" + PLAIN, "plink2 --vcf"),
        ("y;a\n0,5;1.234\n2,5;5.678\n", "line 2: '1.234'"),
        (gzip.compress(PLAIN.encode())[:-6], "truncated"),
        (zstd.compress(PLAIN.encode())[:-6], "truncated"),
        (zstd.compress(PLAIN.encode())[:4] + bytes(range(255, 200, -1)), "damaged"),
    ],
)
def test_invalid_or_ambiguous_text_raises_a_one_line_error(read_text, content, message):
    with pytest.raises(InputError, match=rf"^\S*data\.csv: [^\n]*{message}[^\n]*$"):
        read_text(content)


def test_error_after_the_head_reports_its_line_number(read_text):
    lines = ["y,note,a", '1,"two\nlines",3', "", *["1.5,ok,3"] * 100_000, "1,ok,?!", "2,ok,3"]
    with pytest.raises(InputError, match=r"line 100005: '\?!' in 'a'"):
        read_text("\n".join(lines))


def test_table_exceeding_memory_is_rejected(read_text, monkeypatch):
    monkeypatch.setattr(disk, "get_memory_size", lambda: 10**6)
    with pytest.raises(InputError, match="convert it to Parquet"):
        read_text("y,a\n" + "1,2\n" * 100_000)


def test_missing_and_unsupported_files(tmp_path, write_file):
    with pytest.raises(InputError, match=r"absent\.h5ad: No such file"):
        read(tmp_path / "absent.h5ad")
    with pytest.raises(InputError, match=r"\.pkl files are not supported"):
        read(write_file(b"\x80\x04.", "data.pkl"))


def parse_in_small_batches(text, batch_characters):
    sizes = {"HEAD_CHARACTERS": 64, "BATCH_CHARACTERS": batch_characters}
    with mock.patch.multiple(parser, **sizes):
        return convert_table(parser.parse_table(io.StringIO(text), ReadOptions()), ReadOptions())


row_strategy = st.tuples(
    st.floats(),
    st.sampled_from(
        ["low", "a,,b", "x;NA;y z.", 'the 5" one', "two\nlines", "1_3", "é", "", "none"]
    ),
    st.none() | st.integers(-(10**6), 10**6),
)


@given(
    rows=st.lists(row_strategy, max_size=30),
    delimiter=st.sampled_from(",;\t"),
    decimal_separator=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    missing=st.sampled_from(["", "NA", "NaN", "?", ".", "#DIV/0!"]),
    batch_characters=st.integers(1, 200),
)
def test_csv_round_trip(
    read_source, rows, delimiter, decimal_separator, quoting, missing, batch_characters
):
    rows = [(0.5, "low", 3)] * 8 + rows
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(["id", "x", "kind", "count"])
    for row, (x, kind, count) in enumerate(rows):
        writer.writerow(
            [
                f"{row:03}",
                str(x).replace(".", decimal_separator),
                kind,
                missing if count is None else count,
            ]
        )
    data = parse_in_small_batches(text.getvalue(), batch_characters)
    x, kinds, counts = zip(*rows, strict=True)
    assert data.sample_ids == [f"{row:03}" for row in range(len(rows))]
    assert_array_equal(read_source(data.source)[:, [0, 2]].T, np.array([x, counts], dtype=float))
    assert data.variable("kind").tolist() == [kind or None for kind in kinds]


@given(st.lists(st.text('01.,;" \t#-_NA', max_size=9), max_size=25), st.booleans())
def test_numpy_and_the_csv_module_agree_on_any_text(read_source, lines, has_head):
    text = ("x,kind\n" + "0.5,low\n" * 8) * has_head + "\n".join(lines)

    def parse_or_get_error():
        try:
            data = parse_in_small_batches(text, batch_characters=1)
        except InputError as error:
            return str(error)
        return data.names, data.levels, data.shape[1] and repr(read_source(data.source).tolist())

    with mock.patch.object(parser, "parse_regular_batch", return_value=None):
        expected = parse_or_get_error()
    # NumPy alone reads the malformed "a"b, as ab.
    assert "a quote is not closed" in expected or parse_or_get_error() == expected
