PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test lint bench pictures generated

run: .venv/installed
	$(BIN)/nnspec run specs/digits_cnn.yaml

test: .venv/installed-dev
	$(BIN)/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About an hour. NNSPEC_DATA must hold MNIST and CIFAR-10, or they are downloaded.
bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python bench/run.py --chart docs/pictures/speed.svg

# The README's pictures. It needs Chromium.
pictures: .venv/installed-dev
	$(BIN)/python docs/pictures.py

# The files that are written from the catalogue. A test fails when one is stale.
generated: .venv/installed
	$(BIN)/nnspec schema > schema/nnspec.schema.json
	$(BIN)/python docs/reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q nnspec
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q nnspec
	touch $@ .venv/installed
