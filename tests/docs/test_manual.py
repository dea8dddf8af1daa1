"""Every example in the README, the manual and the docstrings runs, and prints what it shows."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import mdcscreen
from mdcscreen.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_page(page):
    namespace = {}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
            continue
        for example in block.replace("\\\n", "").split("$ mdcscreen ")[1:]:
            command, *expected_lines = example.splitlines()
            outcome = CliRunner().invoke(main, command, catch_exceptions=False)
            assert outcome.exit_code == 0, outcome.output
            assert set(expected_lines) - {"", "..."} <= set(outcome.output.splitlines()), (
                outcome.output
            )


def test_navigation_lists_every_page():
    # Zensical checks the links in pages, but not its navigation.
    listed = re.findall(r'"([\w-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])


@pytest.mark.parametrize("path", ["", ".plots", ".simulation", ".sklearn"])
def test_public_names_are_documented(path):
    module = import_module(f"mdcscreen{path}")
    listed = re.findall(r"^::: (.+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    for public in filter(callable, (getattr(module, name) for name in module.__all__)):
        qualified_name = f"{public.__module__}.{public.__name__}."
        assert any(qualified_name.startswith(f"{entry}.") for entry in listed), qualified_name
        sections = set(re.findall(r"^(.+)\n-+$", inspect.getdoc(public), re.MULTILINE))
        required_sections = (
            {"Parameters", "Returns", "See Also"} if inspect.isfunction(public) else set()
        )
        assert required_sections | {"Examples"} <= sections, qualified_name


def test_docstrings():
    attempted = 0
    for module in pkgutil.walk_packages(mdcscreen.__path__, "mdcscreen."):
        if not module.name.endswith("__main__"):
            results = doctest.testmod(import_module(module.name))
            assert not results.failed, module.name
            attempted += results.attempted
    assert attempted > 50
