import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import mdcscreen as ms
from mdcscreen.api.method_options import split_method_list
from mdcscreen.cli import main
from mdcscreen.methods import METHODS

TWO_METHODS = ["mdc", "sis"]


@pytest.fixture
def frame(rng):
    """A straight effect, and an even one that has no correlation with y at all."""
    X = pd.DataFrame(rng.normal(size=(200, 100))).add_prefix("g")
    X.iloc[100:, 0] = X.iloc[:100, 0]
    X.iloc[100:, 1] = -X.iloc[:100, 1]
    return X.assign(y=X.g0 + 3 * np.cos(X.g1)).rename(columns={"g1": r"=$\x$<b>"})


def test_each_result_equals_that_of_screen(frame):
    comparison = ms.compare(frame, "y", keep=7)
    assert set(comparison.results) == set(METHODS) - {"qasis"}
    for method, result in comparison.results.items():
        np.testing.assert_array_equal(
            result.scores, ms.screen(frame, "y", method=method, keep=7).scores
        )
        assert comparison.ranks[method][result.selected].tolist() == list(range(1, 8))


def test_only_columns_above_noise_count_as_missed(frame):
    comparison = ms.compare(frame, "y", TWO_METHODS)
    assert len(np.setdiff1d(*(result.selected for result in comparison.results.values()))) > 1
    assert comparison.missed.tolist() == [1]
    table = comparison.to_frame()
    assert len(table) == 100
    assert table.loc[1, ["sis", "missed"]].tolist() == [100, True]
    assert not ms.compare(frame, "y", "mdc").missed.size


def test_unsupported_methods_are_omitted_with_a_remark(frame):
    comparison = ms.compare(frame, frame.y > 2, ["dc", "mdc", "nis"])
    assert list(comparison.results) == ["mdc"]
    (remark,) = comparison.remarks
    assert remark.startswith("Left out dc, nis: cannot be used with class labels")
    assert remark in repr(comparison)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["mdc", "mcd"]}, "no method named 'mcd'"),
        ({"methods": []}, "is empty"),
        ({"method": "mdc"}, "give `methods`"),
        ({"methods": ["qasis"]}, "needs `tau`"),
        ({"methods": ["mdc tua=0.5"]}, "no option named 'tua'"),
        ({"methods": {"name": "mdc"}}, "other than the table's fields"),
        ({"methods": {"mine": len}}, "only simulation.compare"),
        ({"methods": ["sis", "mdc tau=2"]}, "`tau` must be"),
        ({"keep": -1}, "`keep` must be"),
    ],
)
def test_invalid_arguments_raise_errors(frame, options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.compare(frame, "y", **options)


def test_all_methods_share_one_seed(frame):
    comparison = ms.compare(frame, "y", TWO_METHODS, keep=ms.NoiseFloor())
    (seed,) = {result.seed for result in comparison.results.values()}
    assert f"seed {seed}" in repr(comparison)


def test_plot_and_html_table_show_ranks(frame):
    comparison = ms.compare(frame, "y", TWO_METHODS)
    ax = comparison.plot(Figure().add_subplot())
    ax.figure.draw_without_rendering()
    for line, ranks in zip(ax.lines, comparison.ranks.values(), strict=True):
        np.testing.assert_array_equal(line.get_xdata(), ranks[comparison.leading_columns])
    bold = [tick.get_text() for tick in ax.get_yticklabels() if tick.get_fontweight() == "bold"]
    assert bold == [r"=$\x$<b>"]
    assert r"=$\x$&lt;b&gt;</td>" in comparison._repr_html_()


def test_one_column_and_nothing_kept(frame):
    comparison = ms.compare(frame[["g5", "y"]], "y", TWO_METHODS, keep=ms.Threshold(2))
    assert comparison.table() == (["name", "mdc", "sis", "missed"], [("g5", 1, 1, "")])
    assert len(comparison.plot(Figure().add_subplot()).lines) == 2


def test_the_command_prints_a_table_and_writes_every_column(frame, tmp_path):
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    command = ["compare", str(data), "--target", "y", "--methods", "MDC,sis", "--output"]
    run = CliRunner().invoke(main, [*command, str(tmp_path / "out.csv")])
    lines = [line.split() for line in run.stdout.splitlines()]
    assert lines[0] == ["name", "mdc", "sis", "missed"]
    assert [line[0] for line in lines if line[-2:] == ["100", "yes"]] == [r"=$\x$<b>"]
    assert "n = 200 rows" in run.stderr
    written = pd.read_csv(tmp_path / "out.csv")
    assert sorted(written.mdc) == list(range(1, 101))
    assert written.name[written.missed].tolist() == [r"'=$\x$<b>"]

    refused = CliRunner().invoke(main, [*command, str(data)])
    assert (refused.exit_code, "it is an input" in refused.stderr) == (2, True)


def test_summary_is_independent_of_the_method(frame):
    lines = ms.compare(frame, "y", TWO_METHODS, keep=3, pvalues=True).summary()
    assert lines[:-1] == [
        "Ranks by method: n = 200 rows, p = 100 columns",
        "Response: y (numbers)",
        "Kept: mdc 3, sis 3",
    ]


def test_methods_take_options(frame):
    texts = ["mdc", "mdc tau=0.75", "sis iterate keep=2"]
    comparison = ms.compare(frame, "y", texts, keep=4)
    assert list(comparison.to_dict()) == ["name", *texts, "missed"]
    assert [len(result.selected) for result in comparison.results.values()] == [4, 4, 2]
    np.testing.assert_array_equal(
        comparison.results["mdc tau=0.75"].scores, ms.screen(frame, "y", tau=0.75).scores
    )
    assert list(comparison.titles.values()) == ["MDC-SIS", "MDC-SISQ at tau = 0.75", "Iterated SIS"]


def test_a_mapping_labels_the_methods(frame):
    comparison = ms.compare(frame, "y", {"curved": {"tau": 0.5}, "straight": "sis"})
    assert comparison.titles == {"curved": "curved", "straight": "straight"}
    assert comparison.linear_label == "straight"
    assert comparison.missed.tolist() == [1]


def test_titles_are_distinct(frame):
    comparison = ms.compare(frame, "y", ["mdc", "mdc keep=2"])
    assert list(comparison.titles.values()) == ["mdc", "mdc keep=2"]


def test_a_column_that_the_linear_test_finds_is_not_missed(frame, rng):
    copies = pd.DataFrame(frame.g0.to_numpy()[:, None] + 0.3 * rng.normal(size=(200, 20)))
    frame = frame.join(copies.add_prefix("copy"))
    comparison = ms.compare(frame, "y", ["mdc keep=22", "sis keep=3"])
    assert set(range(100, 120)) < set(comparison.results["mdc keep=22"].selected)
    assert comparison.missed.tolist() == [1]
    assert comparison.results["sis keep=3"].pvalues is None


def test_nothing_is_missed_if_the_linear_test_is_unsupported(frame):
    comparison = ms.compare(frame, "y", TWO_METHODS, tau=np.linspace(0.2, 0.8, 101))
    assert not comparison.missed.size
    assert comparison.remarks[0].startswith("Left out the linear test")


def test_methods_must_score_the_same_columns(frame):
    with pytest.raises(ms.InputError, match="score different columns"):
        ms.compare(frame, "y", ["mdc", "mdc covariates=g5"])


def test_a_method_list_is_split_between_methods_only():
    texts = ["MDC,sis tau=0.25,.75, mdc keep=FDR(0.1)", "dc,"]
    assert split_method_list(texts) == ["mdc", "sis tau=0.25,.75", "mdc keep=FDR(0.1)", "dc"]
