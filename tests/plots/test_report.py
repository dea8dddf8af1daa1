import base64
import html
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import mdcscreen as ms
from mdcscreen.errors import MissingExtraError
from mdcscreen.plots.pages import format_command

NAMES = ["<script>alert(1)</script>", "=1+1", "[bold]", r"$\x$", "遺伝子", "{{ 7*7 }}", "w" * 5000]


def extract_figure_texts(page):
    """Return the text of each embedded SVG figure."""
    images = map(base64.b64decode, re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page))
    return ["".join(ElementTree.fromstring(image).itertext()) for image in images]


def render_report(result, output_directory, **options):
    result.report(output_directory / "out.html", **options)
    return (output_directory / "out.html").read_text(encoding="utf-8")


@pytest.fixture
def data(rng):
    X = rng.normal(size=(80, 30))
    return X, X[:, 3] + rng.normal(size=80)


@pytest.fixture(scope="module")
def markup_report(tmp_path_factory):
    """A report with every part, on names that resemble markup."""
    X = np.random.default_rng(0).normal(size=(80, 30))
    frame = pd.DataFrame(X, columns=[*NAMES, *(f"g{j}" for j in range(23))])
    y = pd.Series(X[:, :7].sum(axis=1), name="</title><b>y")
    result = ms.screen(frame, y, pvalues=True, rng=77)
    top_columns = dict(enumerate(X.T[:7]))
    result = replace(
        result, selected=np.arange(7), top_columns=top_columns, stability=np.full(30, 0.25)
    )
    path = tmp_path_factory.mktemp("report") / "out.html"
    result.report(path, command="mdcscreen screen '<i>.csv'")
    return path


def test_report_is_complete_and_self_contained(markup_report):
    page = markup_report.read_text(encoding="utf-8")
    for part in ("n = 80 rows", "martingale", "qvalue", "stability", "Seed 77", ms.__version__):
        assert part in page
    assert len(extract_figure_texts(page)) == page.count("src=") == 4
    assert not re.search(r"href=|url\(|@import", page)


def test_names_are_escaped(markup_report):
    page = markup_report.read_text(encoding="utf-8")
    assert not re.search("<script|<b>|<i>", page)
    assert "mdcscreen screen '<i>.csv'" in html.unescape(page)
    for name in NAMES[1:-1]:
        assert f">{html.escape(name)}</td>" in page
        assert name in extract_figure_texts(page)[1]


def test_chromium_shows_the_page(markup_report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("there is no chromium on PATH")
    # The page allows no scripts, so an enclosing frame inspects it.
    (frame := tmp_path / "frame.html").write_text(
        f'<iframe width="800" src="{markup_report.as_uri()}" '
        'onload="const page = this.contentDocument;'
        "document.body.textContent = [[...page.images].filter(image => image.naturalWidth).length,"
        "page.scripts.length, page.documentElement.scrollWidth <= 800,"
        "page.querySelector('td + td').textContent].join('|')\"></iframe>"
    )
    flags = shlex.split(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", frame.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert f"4|0|true|{NAMES[0]}" in html.unescape(dom)


@pytest.mark.parametrize(
    ("options", "phrase", "count"),
    [
        ({"keep": ms.Threshold(2), "columns": 1}, "No column passed", 2),
        ({"feature_groups": np.arange(30) // 10}, "Kept groups", 1),
        ({"keep": ms.NoiseFloor(), "columns": 1, "rng": 0}, "in\n    5% of permutations", 2),
        ({"keep": 1, "iterate": True}, "Iterated MDC-SIS", 3),
        ({"keep": 1, "method": "adaptive"}, "better than even", 3),
    ],
)
def test_every_kind_of_result_gets_a_page(data, tmp_path, options, phrase, count):
    (X, y) = data
    options = dict(options)
    page = render_report(ms.screen(X[:, : options.pop("columns", None)], y, **options), tmp_path)
    assert phrase in page
    assert len(extract_figure_texts(page)) == count


@pytest.mark.parametrize(
    ("kind", "expected_phrases"),
    [
        ("numbers", []),
        ("two classes", ["Ticks mark", "odds ratio (95% CI)"]),
        ("two classes by level", ["in brackets", "odds ratio (95% CI)"]),
        ("times", ["Kaplan", "at risk", "hazard ratio (95% CI)"]),
        ("adjusted times", ["Adjusted", "hazard ratio (95% CI)"]),
    ],
)
def test_captions_describe_only_what_is_drawn(data, tmp_path, kind, expected_phrases):
    X, y = data
    event = np.arange(80) % 4 > 0
    x, response, options = {
        "numbers": (X[:, 3], y, {}),
        "two classes": (X[:, 3], y > 0, {}),
        "two classes by level": (np.sign(X[:, 3]), y > 0, {}),
        "times": (X[:, 3], np.exp(y), {"event": event}),
        "adjusted times": (X[:, 3], np.exp(y), {"event": event, "covariates": X[:, 0]}),
    }[kind]
    result = ms.screen(x[:, None], response, **options)
    page = html.unescape(render_report(result, tmp_path))
    phrases = ["Ticks mark", "in brackets", "Kaplan", "at risk", "Adjusted"]
    phrases += ["odds ratio (95% CI)", "hazard ratio (95% CI)"]
    assert [phrase for phrase in phrases if phrase in page] == expected_phrases
    assert result.describe_methods().splitlines()[0] in page


def test_constant_columns_alone_get_a_page(data, tmp_path):
    page = render_report(ms.screen(np.ones((80, 2)), data[1], pvalues=True), tmp_path)
    assert "2 constant columns" in page


def test_report_of_a_million_selected_columns_is_under_two_megabytes(rng, tmp_path):
    X = rng.normal(size=(1400, 4))
    scores = rng.random(10**6)
    result = ms.screen(X, X[:, :3] ** 2)
    effect_table = SimpleNamespace(
        count_pending_rows=lambda _: 0,
        get_fields=lambda indices: result.effect_table.get_fields(indices % 4),
    )
    selected = np.argsort(-scores)
    large_result = replace(result, scores=scores, selected=selected, effect_table=effect_table)
    page = render_report(large_result, tmp_path)
    assert len(page.encode()) < 2e6
    assert "999,500 more" in page


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "sis", "tau": 0.3, "keep": 4, "pvalues": True, "null": "independence"},
        {"tau": (0.2, 0.8), "keep": ms.NoiseFloor(0.1), "rng": 0},
        {"keep": ms.FDR(np.float64(0.2)), "covariates": np.arange(80.0)},
        {"iterate": True, "keep": "in_model"},
        {"subjects": np.arange(80) // 4, "kinship": False},
        {"kinship": np.kron(np.eye(20), np.ones((4, 4)))},
        {"keep": ms.Threshold(0), "event": np.arange(80) % 2, "feature_groups": np.arange(30) // 2},
    ],
)
def test_python_call_reproduces_the_result(data, options):
    X = data[0]
    y = np.exp(data[1])
    result = ms.screen(X, y, **options)
    scope = {"X": X, "y": y, **options}
    exec(format_command(result, None), scope)
    assert repr(scope["result"]) == repr(result)
    np.testing.assert_array_equal(scope["result"].scores, result.scores)


def test_report_neither_uses_nor_changes_matplotlib_settings(data, tmp_path):
    result = ms.screen(data[0][:, :2], data[1], keep=1)
    plain = render_report(result, tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict.copy(matplotlib.rcParams), pyplot.get_fignums()
        assert render_report(result, tmp_path) == plain
        assert (dict.copy(matplotlib.rcParams), pyplot.get_fignums()) == before


def test_an_input_is_never_overwritten(tmp_path):
    (path := tmp_path / "data.csv").write_text(text := "y,x\n1,2\n2,1\n3,5\n4,3\n5.5,9\n")
    with pytest.raises(ms.InputError, match="it is an input"):
        ms.screen(ms.read(path), "y").report(path)
    assert path.read_text() == text


@pytest.mark.parametrize("library", ["jinja2", "matplotlib"])
def test_a_missing_library_names_the_extra(data, tmp_path, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=r"mdcscreen\[plot\]"):
        render_report(ms.screen(*data), tmp_path)
    assert not list(tmp_path.iterdir())
