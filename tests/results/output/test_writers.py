import csv
import errno
import os
import subprocess
import sys
import threading

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdcscreen import InputError, read
from mdcscreen.results.output.delimited import FORMULA_PATTERN
from mdcscreen.results.output.files import check_output_path, open_atomic_writer
from mdcscreen.results.output.tables import (
    check_table_path,
    write_fields,
    write_records,
    write_table,
)
from mdcscreen.results.output.text import format_table


def test_formulas_are_escaped(tmp_path):
    names = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t=1", "a,b", "-5", "a-b", -0.5]
    write_fields(tmp_path / "out.csv", {"name": np.array(names, object)})
    cells = [row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())][1:]
    assert cells == [
        "'=1+1",
        "'+A1",
        "'-2+3",
        "'@SUM(1)",
        "' =1",
        "\\t=1",
        "a,b",
        "-5",
        "a-b",
        "-0.5",
    ]


@given(
    st.lists(
        st.tuples(st.text('=+-@ ,"\n\ta1.é'), st.floats(-1e308) | st.just(np.nan), st.booleans()),
        min_size=1,
    )
)
def test_text_agrees_with_the_csv_module(tmp_path, monkeypatch, rows):
    names, floats, flags = zip(*rows, strict=True)
    table = {"=a": np.array(names, object), "b": np.array(floats), "c": np.array(flags)}
    order = np.random.default_rng(0).permutation(len(rows))
    monkeypatch.setattr("mdcscreen.results.output.tables.BATCH_ROW_COUNT", 4)
    for suffix, delimiter in (".csv", ","), (".tsv", "\t"):
        path = tmp_path / f"out{suffix}"
        write_table(path, lambda rows: {k: v[rows] for k, v in table.items()}, order)
        lines = path.read_text("utf-8").splitlines()
        header, *records = csv.reader(lines, delimiter=delimiter, strict=True)
        assert header == ["'=a", "b", "c"]
        for (name, number, flag), index in zip(records, order, strict=True):
            escaped = names[index].replace("\n", "\\n").replace("\t", "\\t")
            assert name == ("'" + escaped if FORMULA_PATTERN.match(escaped) else escaped)
            np.testing.assert_equal(float(number or "nan"), floats[index])
            assert flag == str(flags[index])


def test_whole_floats_stay_floats_and_only_cells_that_need_quotes_get_them(tmp_path):
    records = [
        {"name": "a,b", "p": 1.0, "z": -2.0, "rate": None},
        {"name": "c", "p": 1e22, "z": 0.5, "rate": -1e-20},
        {"name": "d", "p": 0.0, "z": 0.5, "rate": 1.0},
    ]
    write_records(tmp_path / "out.csv", records)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ['"a,b",1.0,-2.0,', "c,1e+22,0.5,-1e-20", "d,0.0,0.5,1.0"]


def test_an_empty_table_has_its_header(tmp_path):
    write_fields(tmp_path / "out.tsv", {"a": np.empty(0), "b": np.empty(0, object)})
    assert (tmp_path / "out.tsv").read_text() == "a\tb\n"


@pytest.mark.parametrize(
    ("name", "magic_number"),
    [
        ("out.CSV", b"name,"),
        ("out.tsv", b"name\t"),
        ("out.csv.gz", b"\x1f\x8b"),
        ("out.tsv.bz2", b"BZh"),
        ("out.tsv.xz", b"\xfd7zXZ"),
        ("out.csv.zst", b"\x28\xb5\x2f\xfd"),
        ("out.parquet", b"PAR1"),
        ("out.xlsx", b"PK"),
    ],
)
def test_the_suffix_selects_the_format(tmp_path, name, magic_number):
    x, y = np.random.default_rng(0).normal(size=(2, 8)).round(6)
    write_fields(tmp_path / name, {"name": x, "y": y})
    assert (tmp_path / name).read_bytes().startswith(magic_number)
    np.testing.assert_array_equal(read(tmp_path / name).variable("y"), y)


def test_typed_formats_hold_names_as_text(tmp_path):
    names = ["=1+1", "007", "MARCH1", "#N/A", "1e5"]
    fields = {
        "name": np.array(names, object),
        "effect": np.array([0.5, np.nan, 1, 2, 3]),
        "selected": np.arange(5) < 2,
    }
    write_fields(tmp_path / "out.parquet", fields)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), pd.DataFrame(fields))
    write_fields(tmp_path / "out.xlsx", fields)
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert [(row[0].value, row[0].data_type) for row in rows] == [(name, "s") for name in names]
    assert [cell.value for cell in rows[1]] == ["007", None, True]


@pytest.mark.parametrize("name", ["out.json", "out.xls", "out.parquet.gz", "out.csv.zip"])
def test_other_suffixes_are_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"must end in one of \.csv"):
        check_table_path(tmp_path / name)


def test_a_table_beyond_the_size_of_a_worksheet_is_refused(tmp_path):
    check_table_path(tmp_path / "out.xlsx", shape=(2**20 - 1, 2**14))
    with pytest.raises(InputError, match="1,048,576 rows, and this format holds 1,048,575"):
        write_fields(tmp_path / "out.xlsx", {"a": np.zeros(2**20)})
    assert not list(tmp_path.iterdir())


def test_infinite_values_are_written_as_numbers(tmp_path):
    values = np.array([-1e-20, -np.inf, np.nan])
    write_table(tmp_path / "a", lambda rows: {"n": rows, "b": values[rows]}, np.arange(3))
    assert (tmp_path / "a").read_text().split() == ["n,b", "0,-1e-20", "1,-inf", "2,"]


def test_documented_cell_formats(tmp_path):
    fields = {
        "name": np.array(["g1", "=1+1", "é"], object),
        "score": np.array([0.1, 1 / 3, 5e-324]),
        "selected": np.array([True, False, False]),
        "n": np.array([120, np.nan, 7]),
        "position": np.array([1, 2, 3], ">i4"),
        "like": np.array([None, "", 4], object),
    }
    path = tmp_path / "out.csv"
    write_table(path, lambda rows: {k: v[rows] for k, v in fields.items()}, np.arange(3))
    assert path.read_bytes().decode() == (
        "name,score,selected,n,position,like\n"
        "g1,0.1,True,120,1,\n"
        "'=1+1,0.3333333333333333,False,,2,\n"
        "é,5e-324,False,7,3,4\n"
    )


def test_write_table_does_not_import_pandas():
    script = (
        "import sys, numpy as np\n"
        "from mdcscreen.results.output.tables import write_table\n"
        "write_table('-', lambda rows: {'a': rows, 'b': rows > 0}, np.arange(2))\n"
        "assert 'pandas' not in sys.modules"
    )
    run = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert run.stdout == b"a,b\n0,False\n1,True\n"


def test_text_table_aligns_wide_characters_and_escapes_control_characters():
    table = format_table(["name", "n"], [("遺伝子", 1), ("\x1b[2J", 250)])
    assert table.splitlines() == ["name       n", "遺伝子     1", "\\x1b[2J  250"]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, failure, raised):
    def get_fields(row_indices):
        if 99_999 in row_indices:
            raise failure
        return {"index": row_indices}

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(raised):
        write_table(tmp_path / "out.csv", get_fields, np.arange(100_000))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_symlinks_modes_and_pipes_are_preserved(tmp_path):
    real = tmp_path / "real"
    link = tmp_path / "link"
    pipe = tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    with pytest.raises(InputError, match="it is an input"):
        check_output_path(link, [real])
    with open_atomic_writer(link) as file:
        file.write("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
    os.mkfifo(pipe)
    threading.Thread(target=write_fields, args=(pipe, {"name": np.empty(0)})).start()
    assert pipe.read_text() == "name\n"
    assert pipe.is_fifo()
