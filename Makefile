PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/has-base
	$(BIN)/tercet warmup
	$(BIN)/tercet fit examples/penguins.csv --target species --report report.html

# Compiling first spares the test processes from each doing it. The last run repeats the kernels'
# tests with bounds checks, compiled for a plain CPU with no wide vectors.
test: $(VENV)/has-test
	$(BIN)/tercet warmup
	$(BIN)/pytest -q -n 2 --dist loadfile
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n 2 --dist loadscope -m kernels

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(filter base,$*),,[$*])"
	touch $@
