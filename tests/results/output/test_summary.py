import ast
import re

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.results.output.display_fields import format_ratio


@pytest.mark.parametrize(
    ("rule", "ending"),
    [
        (
            ms.FDR(0.05),
            "is 0.0079, so the cut-off cannot be met unless 159 columns have that p-value.",
        ),
        (ms.FDR(0.005), "is 0.0079, so the cut-off cannot be met."),
        (ms.NoiseFloor(0.007), "is 0.0079, so the cut-off cannot be met."),
    ],
)
def test_unreachable_cutoff_is_reported(rng, rule, ending):
    X = rng.normal(size=(10, 1000))
    X[:5, 0] += 8
    lines = repr(ms.screen(X, list("aaaaabbbbb"), keep=rule)).splitlines()
    assert any(line.endswith(ending) for line in lines)


def test_a_small_design_that_reaches_its_cut_off_gets_no_warning(rng):
    X = rng.normal(size=(10, 100))
    X[:5, :60] += 8
    assert "too small" not in repr(ms.screen(X, list("aaaaabbbbb"), keep=ms.FDR(0.05)))


def test_smallest_qvalue_is_reported_for_empty_selection(rng):
    result = ms.screen(rng.normal(size=(50, 20)), rng.normal(size=50), keep=ms.FDR(1e-4))
    assert repr(result).endswith(f"the smallest q-value is {result.qvalues.min():.3g}")


def test_inflation_factor_needs_enough_columns_and_suggests_options(rng):
    X = rng.normal(size=(60, 1000))
    y = rng.normal(size=60)
    assert "inflation" not in repr(ms.screen(X[:, :100], y, pvalues=True))
    calibrated = repr(ms.screen(X, y, pvalues=True))
    assert "inflation factor" in calibrated
    assert "`subjects`" not in calibrated
    inflated = repr(ms.screen(X[np.arange(180) // 3], y.repeat(3), pvalues=True))
    assert "`subjects`" in inflated
    assert "`kinship`" in inflated


@pytest.mark.parametrize(
    ("options", "expected_advice"),
    [
        ({"method": "dc"}, []),
        ({"method": "nis"}, []),
        ({"tau": 0.5}, ["subjects"]),
        ({"event": np.arange(180) % 5 > 0}, ["subjects"]),
        ({"null": "mean"}, []),
    ],
)
def test_advice_omits_options_that_would_be_refused(rng, options, expected_advice):
    X = rng.normal(size=(30, 600)).repeat(6, axis=0)
    y = rng.exponential(size=30).repeat(6) + rng.random(180) / 100
    summary = repr(ms.screen(X, y, pvalues=True, **options))
    assert "That is high" in summary
    assert [name for name in ("subjects", "kinship") if f"`{name}`" in summary] == expected_advice


@pytest.mark.parametrize("options", [{}, {"method": "adaptive"}, {"keep": ms.FDR(0.05)}])
def test_a_cutoff_that_selects_every_column_gets_a_stricter_suggestion(rng, options):
    X = rng.normal(size=(300, 6)) + rng.normal(size=(300, 1))
    y = X[:, 0] + rng.normal(size=300)
    suggestion = re.search("selects every column; keep=(.*?) ", repr(ms.screen(X, y, **options)))
    stricter = ms.screen(X, y, **options | {"keep": ast.literal_eval(suggestion[1])})
    assert 0 < len(stricter.selected) < 6
    assert "every column" not in repr(stricter)


def test_printed_table_has_odds_ratios_and_reference_levels(rng):
    is_smoker = np.arange(200) < 100
    is_case = np.arange(200) % 100 < np.where(is_smoker, 60, 20)
    X = pd.DataFrame({"smokes": np.where(is_smoker, "yes", "no"), "noise": rng.normal(size=200)})
    result = ms.screen(X, np.where(is_case, "case", "control"), keep=1)
    # Firth's estimate for a 2-by-2 table adds 1/2 to each cell: 60.5 * 80.5 / (40.5 * 20.5).
    for text in repr(result), result._repr_html_():
        assert "odds ratio (95% CI)" in text
        assert re.search(r"5\.87 \(3\.1\d to 11\.0\)", text)
        assert "yes vs no" in text
    assert "of 'case' against 'control'" in repr(result)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ((0.485, 0.26, 0.9), "0.485 (0.260 to 0.900)"),
        ((1.00021, 1.00017, 1.00025), "1.00021 (1.00017 to 1.00025)"),
        ((120, 3, 4800), "120 (3.00 to 4.80e+03)"),
        ((np.nan, np.nan, np.nan), ""),
    ],
)
def test_ratios_have_enough_digits_for_their_interval(ratios, expected):
    assert format_ratio(*np.log(ratios)) == expected


def test_summary_describes_each_covariate(rng):
    X = rng.normal(size=(90, 3))
    batch = pd.Series(rng.choice(list("abc"), 90), name="batch")
    assert "Covariates: batch (3 levels)" in repr(ms.screen(X, X[:, 0], covariates=batch))


def test_a_printed_table_has_only_the_first_annotations(rng):
    names = [*"abcdefg", "score"]
    annotations = {name: np.full(5, f"note_{name}", object) for name in names}
    X = rng.normal(size=(30, 5))
    text = repr(ms.screen(ms.Dataset(ArraySource(X), annotations=annotations), X[:, 0], keep=1))
    assert [name for name in names if f"note_{name}" in text] == list("abcdef")
    assert " score " in text
