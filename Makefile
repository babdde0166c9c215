PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint bench java

demo: java
	$(BIN)/logsieve demo

test: java
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: java
	$(BIN)/python -m tests.bench.screen
	$(BIN)/python -m tests.bench.models
	$(BIN)/python -m tests.bench.sparse
	$(BIN)/python -m tests.bench.decisions

java: $(INSTALLED)
	@$(BIN)/python -m logsieve.session

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "logsieve needs Python 3.10 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
