PYTHON ?= python3
BIN := .venv/bin

.PHONY: search test lint

search: .venv/installed
	$(BIN)/python -m mclsearch.tune space=teacher_capacity

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
