import csv
import io
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from mdcscreen.cli import main
from mdcscreen.simulation import compare, reproduce, scenario


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)


def format_csv_records(records):
    return [
        {key: "" if value is None else str(value) for key, value in row.items()} for row in records
    ]


def test_written_dataset_equals_the_draw_exactly(tmp_path):
    result = run_command("simulate HWH2 -n 8 -p 25 --rho 0.3 --seed 4 --output data.csv")
    X, y = scenario("hwh2", n=8, p=25, rho=0.3).sample(4)
    assert np.array_equal(np.loadtxt("data.csv", delimiter=",", skiprows=1), np.c_[y, X])
    assert (tmp_path / "data.csv").read_text().startswith("y,X1,X2,")
    assert "X1 X2 X3 X4 X5 X20 X21 X22" in result.stderr


def test_comparison_matches_the_library():
    command = "simulate 4a -n 30 -p 40 -c 2 --method sis --method 'mdc tau=0.5' --runs 3 --seed 1"
    expected = compare(scenario("4a", n=30, p=40, c=2), ["sis", "mdc tau=0.5"], runs=3, rng=1)
    assert run_command(command).stdout == f"{expected}\n"
    written = csv.DictReader(io.StringIO(run_command(f"{command} --table -").stdout))
    assert list(written) == format_csv_records(expected.to_records())


@pytest.mark.parametrize(("flags", "count"), [("", 11), ("--tau 0.9", 3)])
def test_default_methods_are_those_of_the_paper(flags, count):
    assert (
        len(run_command(f"simulate 2a -p 9 --runs 1 --table - {flags}").stdout.splitlines())
        == 1 + count
    )


def test_reproduce_matches_the_library():
    expected = reproduce(23, runs=1)
    assert run_command("reproduce 23 --runs 1").stdout == f"{expected}\n"
    result = run_command("reproduce 23 --runs 1 --output -")
    assert list(csv.DictReader(io.StringIO(result.stdout))) == format_csv_records(
        expected.to_records()
    )
    assert result.stderr == f"{expected.summary()}\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate 5", "no scenario named '5'"),
        ("simulate 2a --rho 0.5", "has no --rho; it takes --n, --p, --c"),
        ("simulate 2a --output data.csv --runs 100", "save a comparison with --table"),
        ("simulate 2a --method qasis", "needs --tau"),
        ("simulate 2a -p 100000000000000 --output data.csv", "more than"),
        ("simulate 2a --table nowhere/table.csv", "does not exist"),
        ("reproduce 10", "11<=x<=24"),
        ("reproduce --runs 0", "--runs must be"),
        ("reproduce --output nowhere/tables.csv", "does not exist"),
    ],
)
def test_user_error_prints_one_line_and_writes_nothing(command, message, tmp_path):
    result = run_command(command)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    [line] = result.stderr.splitlines()
    assert message in line
