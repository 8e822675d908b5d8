PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PINS := torch==2.13.0
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-oldest lint export lab

demo: $(VENV)/.package  ## label, train and compare on the bundled tickets
	$(BIN)/lg-cotrain demo --out demo_output --overwrite

test: lint  ## everything that CI runs
	$(BIN)/pytest -q --durations=10

test-oldest:  ## the oldest torch and transformers that the package allows
	$(MAKE) VENV=.venv-oldest PINS="torch==2.11.0 transformers==5.17.0" .venv-oldest/.dev
	.venv-oldest/bin/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scripts/check_sync.sh
	$(BIN)/mypy

export: $(VENV)/.dev  ## after editing a notebook
	$(BIN)/ruff format -q .
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

lab: $(VENV)/.package  ## read and run the notebooks
	$(BIN)/pip install -q $(PINS) -e '.[notebooks]'
	$(BIN)/jupyter lab nbs

$(VENV)/.package: settings.ini setup.py
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q $(PINS) ipykernel -e .
	touch $@

$(VENV)/.dev: $(VENV)/.package
	$(BIN)/pip install -q $(PINS) -e '.[dev,onnx,slurm]'
	touch $@
