import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd

import mdcscreen as ms


def parse_html(result):
    return ElementTree.fromstring(result._repr_html_().replace("<br>", "<br/>"))


def test_table_lists_first_selected_columns(rng):
    X = rng.normal(size=(50, 40))
    result = ms.screen(X, X[:, 7], keep=13)
    page = parse_html(result)
    assert [cell.text for cell in page.iter("th")] == [
        "rank",
        "name",
        "score",
        "n",
        "effect",
        "se",
        "95% CI",
        "shape",
    ]
    assert [row[1].text for row in page.find("table/tbody")] == result.selected_names[:10]
    assert page[-1].text == "… and 3 more"


def test_names_are_escaped(rng):
    names = ["=1+1", "<script>", "[bold]", "$x$", "遺伝子", "a&b"]
    X = pd.DataFrame(rng.normal(size=(50, 7)), columns=[*names, "<i>y"])
    page = parse_html(ms.screen(X, "<i>y"))
    assert {row[1].text for row in page.find("table/tbody")} == set(names)
    assert "Response: <i>y" in "".join(page.itertext())
    assert "mathjax_ignore" in page.get("class")


def test_an_empty_selection_has_no_table(rng):
    page = parse_html(ms.screen(rng.normal(size=(50, 1)), np.arange(50.0), keep=ms.Threshold(2)))
    assert page.find("table") is None
    assert "Kept 0 columns" in "".join(page.itertext())


def test_import_needs_no_optional_dependency():
    script = (
        "import sys, mdcscreen.results.output.html, mdcscreen.plots\n"
        "assert not {'matplotlib', 'jinja2', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
