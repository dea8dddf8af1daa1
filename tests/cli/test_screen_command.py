import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mdcscreen as ms
from mdcscreen.cli import main


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rng.normal(size=(60, 25)).round(4)).add_prefix("g")
    table["weight"] = (table["g3"] ** 2 + 0.2 * rng.random(60)).round(4)
    table["dose"] = np.arange(60) % 4
    table["died"] = rng.integers(0, 2, 60)
    table.to_csv("data.csv", index=False)
    return table


def run_command(command_line, **options):
    return CliRunner().invoke(
        main, command_line, prog_name="mdcscreen", catch_exceptions=False, **options
    )


def assert_usage_error(outcome, *fragments):
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert all(fragment in outcome.stderr for fragment in fragments), outcome.stderr


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--tau 0.25 --tau 0.75 --keep 3", {"tau": [0.25, 0.75], "keep": 3}),
        ("--method DC --threshold 0.1 --n-jobs 1", {"method": "dc", "keep": ms.Threshold(0.1)}),
        ("--fdr 0.1 --null independence", {"keep": ms.FDR(0.1), "null": "independence"}),
        ("--noise-floor --seed 4 --pvalues", {"keep": ms.NoiseFloor(), "rng": 4, "pvalues": True}),
        ("--event died --covariates g0,g1", {"event": "died", "covariates": ("g0", "g1")}),
        ("--keep 1000000000000000000000000000000", {"keep": 27}),
        ("--subjects dose --no-kinship", {"subjects": "dose"}),
        ("--iterate", {"iterate": True}),
        ("--method adaptive", {"method": "adaptive"}),
        ("--iterate --keep in_model", {"iterate": True, "keep": "in_model"}),
    ],
)
def test_flags_match_library_arguments(table, flags, options):
    written = run_command(f"screen data.csv --target weight {flags} --output -").stdout
    expected = ms.screen(table, "weight", **options).to_frame().reset_index(drop=True)
    actual = pd.read_csv(io.StringIO(written))
    expected = expected.mask(expected == "")
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)


def test_table_goes_to_stdout_and_summary_to_stderr(table):
    outcome = run_command(
        "screen - -t weight --keep 2 --stability 10", input=table.to_csv(index=False)
    )
    header, top_row, _ = (line.split() for line in outcome.stdout.splitlines())
    assert (header[:4], top_row[:2]) == (["rank", "name", "score", "stability"], ["1", "g3"])
    assert outcome.stderr.startswith("MDC-SIS: n = 60 rows, p = 27 columns")


def test_stability_under_fdr_keeps_the_selected_count(table):
    written = pd.read_csv(
        io.StringIO(run_command("screen data.csv -t weight --fdr 0.2 --stability -o -").stdout)
    )
    assert written["stability"].sum() == pytest.approx(written["selected"].sum())
    assert written["stability"][0] > 0.8


def test_stability_of_noise_is_low_with_the_default_cutoff(rng, table):
    pd.DataFrame(rng.normal(size=(300, 21))).add_prefix("g").to_csv("data.csv", index=False)
    written = run_command("screen data.csv -t g0 --stability 20 --seed 0 -o -").stdout
    assert pd.read_csv(io.StringIO(written))["stability"].mean() < 0.5


def test_names_are_matched_case_insensitively(table):
    expected = run_command("screen data.csv -t weight --event died --covariates g0 -o -").stdout
    table.rename(columns=str.upper).to_csv("data.csv", index=False)
    actual = run_command("screen data.csv -t weight --event died --covariates g0 -o -").stdout
    assert actual.lower() == expected.lower() != ""
    table.rename(columns={"g1": "WEIGHT"}).to_csv("data.csv", index=False)
    assert_usage_error(run_command("screen data.csv -t Weight"), "did you mean")


def test_kinship_file(table):
    family = np.arange(60) // 3
    np.savetxt("kin.txt", matrix := 1.0 * (family == family[:, None]), delimiter="\t")
    table["weight"] += family % 5
    table.to_csv("data.csv", index=False)
    command_line = "screen data.csv -t weight --kinship-file kin.txt"
    written = pd.read_csv(io.StringIO(run_command(f"{command_line} -o -").stdout))
    np.testing.assert_allclose(
        written.score, ms.screen(table, "weight", kinship=matrix).to_dict()["score"]
    )
    assert_usage_error(
        run_command(f"{command_line} --no-kinship"), "--no-kinship", "--kinship-file"
    )
    assert_usage_error(run_command(f"{command_line} -o kin.txt"), "it is an input")


@pytest.mark.parametrize(
    ("command_line", "first_field"),
    [
        ("screen data.csv -t weight -o", "rank"),
        ("screen data.csv -t weight,g0 --each -o", "response"),
        ("compare data.csv -t weight --methods mdc,sis -o", "name"),
        ("simulate 2a -n 20 -p 9 -o", "y"),
        ("simulate 2a -n 20 -p 9 --runs 1 --method mdc --table", "method"),
    ],
)
def test_every_table_follows_its_suffix(table, command_line, first_field):
    for name in "out.parquet", "out.tsv.gz":
        run_command(f"{command_line} {name} {'--seed 0' * command_line.startswith('simulate')}")
    typed = pd.read_parquet("out.parquet")
    text = pd.read_csv("out.tsv.gz", sep="\t")
    assert typed.columns[0] == first_field
    pd.testing.assert_frame_equal(text, typed.mask(typed == ""), check_dtype=False)


def test_reference_flag_reverses_the_effect(table):
    effects = [
        pd.read_csv(io.StringIO(run_command(f"screen data.csv -t died {flags} -o -").stdout)).effect
        for flags in ("", "--reference 1")
    ]
    np.testing.assert_allclose(effects[0], -effects[1])


def test_worksheet_and_missing_values_flags(table):
    table.loc[:6, "g3"] = -7
    with pd.ExcelWriter("data.xlsx") as workbook:
        table.iloc[:9, :3].to_excel(workbook, sheet_name="pilot", index=False)
        table.to_excel(workbook, sheet_name="main", index=False)
    command_line = "screen data.xlsx -t weight --worksheet main --missing-values -7,-8 -o -"
    written = pd.read_csv(io.StringIO(run_command(command_line).stdout))
    assert (written.name[0], written.n[0]) == ("g3", 53)


def test_subject_labels_are_read_as_typed(table):
    table["donor"] = [f"{index // 20}.1{'0' * (index % 2)}" for index in range(60)]
    table.to_csv("data.csv", index=False)
    assert "Subjects: 6," in run_command("screen data.csv -t weight --subjects DONOR").stderr


def test_compare_takes_methods_with_options(table):
    outcome = run_command("compare data.csv -t weight --methods 'MDC,mdc tau=0.25,0.75' -o -")
    written = pd.read_csv(io.StringIO(outcome.stdout))
    expected = ms.screen(table, "weight", tau=(0.25, 0.75))
    assert written.shape[1] == 3
    assert list(written.sort_values(written.columns[2]).name) == expected.get_names(
        expected.ranking
    )


def test_simulate_writes_a_plot(table):
    run_command("simulate 2a -n 20 -p 9 --runs 2 --method mdc --plot out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_feature_groups_file(table):
    Path("sets.gmt").write_text("first\t\tg0\tg1\nsecond\t\tg2\tg3\n")
    assert "1  second" in run_command("screen data.csv -t weight --feature-groups sets.gmt").stdout


def test_response_with_few_integer_values_is_ambiguous(table):
    assert_usage_error(run_command("screen data.csv -t dose"), "--classes", "--no-classes")
    assert "4 classes" in run_command("screen data.csv -t dose --classes").stderr
    assert "dose (numbers)" in run_command("screen data.csv -t dose --no-classes").stderr


@pytest.mark.parametrize("name", ["event", "Status", "CENSOR"])
def test_undeclared_event_column_is_rejected(table, name):
    table.rename(columns={"died": name}).to_csv("data.csv", index=False)
    assert_usage_error(run_command("screen data.csv -t weight"), name, "--event", "--exclude")
    assert "p = 26" in run_command(f"screen data.csv -t weight --exclude {name}").stderr


@pytest.mark.parametrize(
    ("command_line", "fragments"),
    [
        ("screen data.csv", ["--target"]),
        ("screen data.csv -t Wieght", ["did you mean 'weight'"]),
        ("screen absent.csv -t y", ["absent.csv"]),
        ("screen data.csv -t weight --tau 75", ["--tau", "between 0 and 1"]),
        ("screen data.csv -t weight --keep many", ["--keep"]),
        ("screen data.csv -t weight --keep 3 --fdr 0.1", ["--keep and --fdr"]),
        ("screen data.csv -t weight --method dc --tau 0.5", ["--method 'dc'", "--tau"]),
        ("screen data.csv -t weight -o ./data.csv", ["it is an input"]),
        ("screen data.csv -t weight -o a --report a", ["--output and --report"]),
        ("screen absent.csv -t y -o nowhere/out.csv", ["nowhere does not exist"]),
        ("screen data.csv -t weight -o .", ["it is a directory"]),
        ("screen absent.csv -t y -o out.json", ["out.json", ".parquet"]),
        ("compare absent.csv -t y -o out.json", ["out.json", ".parquet"]),
        ("simulate 2a -o out.json", ["out.json", ".parquet"]),
        ("simulate 2a --table out.json", ["out.json", ".parquet"]),
        ("simulate 2a --plot out.csv", ["out.csv", ".pdf"]),
        ("reproduce -o out.json", ["out.json", ".parquet"]),
        ("screen absent.csv -t y --report out.pdf", ["out.pdf", ".html"]),
        ("screen data.csv -t weight --keep 0", ["--keep", "in_model"]),
        ("screen data.csv -t weight --keep in_model", ["in_model", "--iterate"]),
        ("scren data.csv", ["scren"]),
        ("--bogus", ["--bogus"]),
    ],
)
def test_user_error_prints_one_line(table, command_line, fragments):
    before = Path("data.csv").read_bytes()
    assert_usage_error(run_command(command_line), *fragments)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_column_names_are_escaped(table):
    names = {"g0": "=1+1", "g1": "[bold]", "g2": "\x1b[31mred", "weight": "kg, net"}
    table.rename(columns=names).to_csv("data.csv", index=False)
    printed = run_command("screen data.csv -t 'kg, net' --keep 99 -o out.csv", color=True).stdout
    assert all(name in printed for name in ("=1+1", "[bold]", "\\x1b[31mred"))
    assert "'=1+1" in list(pd.read_csv("out.csv")["name"])


def test_a_missing_extra_is_named(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert_usage_error(
        run_command("screen data.csv -t weight --report out.html"), "mdcscreen[plot]"
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("flags", [[], ["-o", "-"]])
def test_full_disk_on_stdout_is_reported(table, flags):
    command = [sys.executable, "-m", "mdcscreen", "screen", "data.csv", "-t", "weight", *flags]
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 2
    assert process.stderr.endswith("cannot write the output: No space left on device\n")


def test_output_is_utf8_whatever_the_locale(table):
    table.rename(columns={"g3": "β-actin"}).to_csv("data.csv", index=False)
    command = [sys.executable, "-m", "mdcscreen", "screen", "data.csv", "-t", "weight", "-o", "-"]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "1,β-actin," in written.decode("utf-8")


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "mdcscreen", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "screen" in process.stdout
    assert "numpy" not in process.stderr
    assert ms.__version__ in run_command("--version").stdout


@pytest.mark.parametrize(
    ("command_line", "top_names", "note"),
    [
        ("cardio.csv -t Ro1", "Msa.2877.0 Msa.2134.0 Msa.741.0", "p = 6,319"),
        ("cardio.csv -t Ro1 --method dc", "Msa.2134.0 Msa.2877.0", "DC-SIS"),
        (
            "cardio_as_published/Ro131.csv --features-in-rows "
            "--samples cardio_as_published/samples.csv -t Ro1",
            "G6181",
            "'G6181' is a copy of the response",
        ),
        ("riboflavin.csv.gz -t y --method sis", "XHLA_at XHLB_at YXLD_at YCKE_at", "n = 71"),
        ("leukemia_train.csv -t AML", "V4847 V3320", "n = 38"),
        ("plink/mouse_hs1940.bed --method sis", "rs3665150", "p = 10,300"),
        ("nki70.csv -t time --event event", "PRC1", "48 events"),
        ("bikeshare.csv -t bikers", "hr", "n = 8,645"),
    ],
)
def test_public_data(shared, monkeypatch, command_line, top_names, note):
    monkeypatch.chdir(shared / "data")
    outcome = run_command(f"screen {command_line} --keep {len(top_names.split())}")
    assert [row.split()[1] for row in outcome.stdout.splitlines()[1:]] == top_names.split()
    assert note in outcome.stderr
