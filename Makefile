PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Where the published data are, if they are not to be downloaded.
DATA := $(if $(DATA_DIR),--data-dir $(DATA_DIR))
# POSTERIORS may name the scenarios on which `make bench` compares samplers.

.PHONY: demo test lint bench studies

demo: $(VENV)/.installed
	$(BIN)/hpcmm run scenarios/aearm/fluorescence.toml --out results/demo.zarr
	$(BIN)/hpcmm report results/demo.zarr --out results/demo.html

test: lint $(VENV)/pydream
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev,bench
	$(BIN)/python -m benchmarks.solver
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.large_network
	$(BIN)/python -m benchmarks.selection_speed
	$(BIN)/python -m benchmarks.analysis_speed
	$(BIN)/python -m benchmarks.samplers $(POSTERIORS) $(DATA)

studies: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.prior_accuracy
	$(BIN)/python -m benchmarks.calibration_ranks
	$(BIN)/python -m benchmarks.mixtures
	$(BIN)/python -m benchmarks.many_chains
	$(BIN)/python -m benchmarks.blots
	$(BIN)/python -m benchmarks.single_cells
	$(BIN)/python -m benchmarks.snapshot_coverage
	$(BIN)/python -m benchmarks.selection_nuisances
	$(BIN)/python -m benchmarks.convergence --out results $(DATA)

# PyDREAM needs an older NumPy, which only the processes that run it see.
$(VENV)/pydream: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --no-deps pydream multiprocess dill "numpy<2.4"

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable

$(VENV)/.installed: setup.cfg | $(BIN)/uv
	$(INSTALL) .
	touch $@

$(VENV)/.installed-%: setup.cfg | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@
