PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL_INPUTS := pyproject.toml setup.py \
	$(wildcard customop/runtime/*.cc customop/runtime/*.h customop/include/customop/*.h)
CXX_FILES = $(shell find customop tests examples benchmarks \
	-name '*.h' -o -name '*.c' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

SANITIZED := $(CURDIR)/build/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# Left out are those that need Clang's sanitizer or optimised code, and those that run nvcc by
# hand, which the sanitizer stops.
RUNTIME_TESTS := $(addprefix tests/,runtime ops include frameworks tensor extensions compat cuda) \
	tests/test_guards.py -k 'not (clang or optimiser or stored_conversion)'

.PHONY: demo test test-compat test-gpu test-matrix test-sanitize lint format bench chart ptx

demo: $(VENV)/.installed
	$(BIN)/python examples/first_op/run.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

# Compares with Paddle's own builds, and downloads paddle3d for its op sources.
test-compat: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -m '' tests/compat \
		'tests/cuda/test_without_a_gpu.py::test_against_the_double[check_array_math]'

test-gpu:
	$(PYTHON) tests/cuda/run_on_gpu.py

# Downloads several gigabytes.
test-matrix: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q tests/packaging/test_installs.py --matrix=jax,paddle,torch

# In a copy of the tree, whose runtime and ops are built with the sanitizers.
test-sanitize: $(VENV)/.installed-test
	rm -rf $(SANITIZED) && mkdir -p $(SANITIZED)
	cp -R benchmarks customop tests examples docs README.md pyproject.toml setup.py $(SANITIZED)
	env -C $(SANITIZED) CXXFLAGS="$(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
		$(abspath $(BIN))/python setup.py --quiet build_ext --inplace --force
	$(BIN)/python -m customop debug env -C $(SANITIZED) PYTHONPATH=$(SANITIZED) \
		$(abspath $(BIN))/python -m pytest -q -n 2 --dist loadfile $(RUNTIME_TESTS)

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

chart: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.chart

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
