# Each goal sets up what it needs in a virtual environment, with the Python of .python-version.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv$(PYTHON_VERSION)
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# These two variables would pin the peers' linear algebra to an old processor.
MEASURE := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE $(BIN)/python

.PHONY: demo test lint packages docs bench calibration accuracy

demo: $(VENV)/.required
	@$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

packages: $(BIN)/uv
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/packages

docs: $(VENV)/.everything
	$(BIN)/pytest --quiet tests/docs/test_manual.py::test_navigation_lists_every_page
	$(BIN)/zensical build --strict --clean

bench: $(VENV)/.peers
	@$(MEASURE) -m benchmarks.timing $(SECTIONS)

calibration: $(VENV)/.everything
	@$(MEASURE) -m benchmarks.calibration $(TABLES)

accuracy: $(VENV)/.peers
	@$(MEASURE) -m benchmarks.accuracy.adaptive
	@$(MEASURE) -m benchmarks.accuracy.prediction

$(BIN)/uv:
	@$(PYTHON) -V >/dev/null 2>&1 || { echo "$(PYTHON) is missing: get it with 'uv python install $(PYTHON_VERSION)' or from python.org" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.required: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.everything: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[all]" --group test --group lint --group docs
	@touch $@

$(VENV)/.peers: $(VENV)/.everything
	$(INSTALL) --group bench
	@touch $@
