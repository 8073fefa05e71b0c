PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint

demo: $(VENV)/has-base
	$(BIN)/tercet warmup
	$(BIN)/tercet fit examples/penguins.csv --target species --report report.html

# Compiling first spares the test processes from each doing it. The last run repeats the kernels'
# tests with bounds checks, compiled for a plain CPU with no wide vectors.
test: $(VENV)/has-test
	$(BIN)/tercet warmup
	$(BIN)/pytest -q -n 2 --dist loadfile
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n 2 --dist loadscope -m kernels

# The same, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	mkdir -p $(VENV)-lowest
	sed -nE 's/^[a-z =[]*"([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(VENV)-lowest/pins.txt
	PIP_CONSTRAINT=$(abspath $(VENV)-lowest/pins.txt) $(MAKE) VENV=$(VENV)-lowest test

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
