"""`parse_regular_batch` must agree with the `csv` parser, or decline the batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdcscreen as ms
from mdcscreen.io.formats.delimited import parser
from mdcscreen.io.formats.delimited.batches import parse_regular_batch

IRREGULAR_FIELDS = [
    "",
    "NA",
    "nan",
    "null",
    "true",
    ".5",
    "+1",
    "007",
    "1e999",
    "-0",
    "1,5",
    "1 2",
    "[1]",
    '"2"',
]
IRREGULAR_FIELDS += [
    " 3",
    "1e",
    "-",
    "nu",
    '"a,b"',
    '"',
    '""',
    "x",
    "9" * 25,
    "1nullnull",
    '"a""b"',
    "1;2",
]


def read_or_get_error(path):
    try:
        data = ms.read(path)
    except ms.InputError as error:
        return str(error)
    return data.sample_ids, data.levels, data.source.take(np.arange(data.shape[1]))


def generate_rows(rng, string_columns):
    rows = [[repr(x) for x in row] for row in rng.normal(size=(30, 4)).tolist()]
    for row_index, row in enumerate(rows):
        for index in string_columns:
            row[index] = f'"s{row_index}"' if index == 0 else "ab"[row_index % 2]
    return [list("abcd"), *rows]


@given(
    st.sampled_from(",;\t"),
    st.sets(st.sampled_from([0, 2, 3])),
    st.lists(
        st.tuples(st.integers(15, 30), st.integers(0, 3), st.sampled_from(IRREGULAR_FIELDS)),
        max_size=2,
    ),
)
def test_irregular_fields_match_the_csv_parser(
    tmp_path_factory, delimiter, string_columns, replacements
):
    rows = generate_rows(np.random.default_rng(0), string_columns)
    path = tmp_path_factory.getbasetemp() / "odd.csv"
    for row, column, field in replacements:
        rows[row][column] = field
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser, "HEAD_CHARACTERS", 400)
        actual = read_or_get_error(path)
        patch.setattr(parser, "parse_regular_batch", lambda *_: None)
        np.testing.assert_equal(actual, read_or_get_error(path))


@pytest.mark.parametrize("string_columns", [[], [0], [0, 3]])
def test_regular_batches_do_not_fall_back_to_the_csv_parser(
    rng, tmp_path, monkeypatch, string_columns
):
    rows = generate_rows(rng, string_columns)
    path = tmp_path / "usual.csv"
    rows[20][1] = "NA"
    rows[21][1] = ""
    rows[21][2] = "NA" if len(string_columns) < 2 else "1"  # A regular row has a number.
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    expected = read_or_get_error(path)
    monkeypatch.setattr(parser, "HEAD_CHARACTERS", 400)
    blocks = []

    def record_block(*arguments):
        blocks.append(parse_regular_batch(*arguments))
        return blocks[-1]

    monkeypatch.setattr(parser, "parse_regular_batch", record_block)
    np.testing.assert_equal(read_or_get_error(path), expected)
    assert blocks
    assert all(block is not None for block in blocks)
