PYTHON ?= python3.11
INPUT ?= docs/sample.mp4
OUTPUT ?= results

BIN := .venv/bin
# The editable install links each file, so it is redone when a folder's entries change.
FOLDERS := $(shell find pipelines serving training transforms -type d -not -name __pycache__)
LINK := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable

.PHONY: scan test lint bench

scan: export SCAN_INPUT = $(value INPUT)
scan: export SCAN_OUTPUT = $(value OUTPUT)
scan: .venv/installed
	$(BIN)/deepsift scan "$$SCAN_INPUT" --output "$$SCAN_OUTPUT"

test: .venv/installed-dev
	$(BIN)/deepsift prepare
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed $(CLIPS)

.venv/installed: setup.py $(FOLDERS) | $(BIN)/pip
	$(LINK) .
	touch $@

.venv/installed-dev: setup.py $(FOLDERS) | $(BIN)/pip
	$(LINK) '.[dev]'
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
