PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL_INPUTS := pyproject.toml setup.py \
	$(wildcard customop/runtime/*.cc customop/runtime/*.h customop/include/customop/*.h)
CXX_FILES = $(shell find customop tests examples benchmarks \
	-name '*.h' -o -name '*.c' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test test-compat test-gpu test-matrix lint format bench ptx

demo: $(VENV)/.installed
	$(BIN)/python examples/first_op/run.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

# Compares with Paddle's own builds, and downloads the paddle3d wheel for its op sources.
test-compat: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -m '' tests/compat

test-gpu:
	$(PYTHON) tests/cuda/run_on_gpu.py

# Downloads several gigabytes.
test-matrix: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q tests/packaging/test_installs.py --matrix=jax,paddle,torch

lint: $(VENV)/.installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.installed-test
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CXX_FILES)

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(SECTIONS)

ptx:
	$(PYTHON) tests/cuda/ptx.py > customop/runtime/gpu_convert.ptx.h

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(INSTALL_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# One stamp for each extra.
$(VENV)/.installed-%: $(INSTALL_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.installed
