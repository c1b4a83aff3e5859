PYTHON ?= python3
PYTHON_OLDEST ?= python3.11
PYTHON_NEWEST ?= python3.13
VENV ?= .venv
# Further arguments for pytest or a benchmark script.
ARGS ?=

BIN := $(VENV)/bin
ENVS := build/envs
DIST := $(CURDIR)/build/dist
SDIST = $$(echo "$(DIST)"/*.tar.gz)
WHEEL = $$(echo "$(DIST)"/*.whl)
KERNELS := $(shell find csmat -name "*.pyx" -o -name "*.pxd")
BUILD_INPUTS := pyproject.toml setup.py $(KERNELS)
PACKAGE_INPUTS := $(BUILD_INPUTS) MANIFEST.in $(shell find csmat -name '*.py' -o -name '*.pyi')
SCRIPTS := $(addprefix bench-,paper fashion defaults cost nonlinear scale cluster breadth forms \
	kinds tables strangers interrupt)

SUITE = -c "$(CURDIR)/pyproject.toml" --doctest-modules --pyargs csmat "$(CURDIR)/tests" $(ARGS)
# Tests start threads and clusters of their own, so a few processes fill any machine.
SIDE_BY_SIDE = --numprocesses logical --maxprocesses 4 --dist worksteal
SMOKE = bin/python "$(CURDIR)/tools/check_install.py"
# The C++ library is preloaded too, or the sanitizer aborts on Matplotlib's first exception.
SANITIZED = PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)"

# The tests start many interpreters, and each would otherwise compile every library that it imports.
unexport PYTHONDONTWRITEBYTECODE

# $(call inside,NAME,INTERPRETER,PIP ARGUMENTS) installs into an empty environment and enters its
# folder, where the checkout cannot hide the installed package.
inside = $(2) -m venv --clear $(ENVS)/$(1) && cd $(ENVS)/$(1) && \
	bin/python -m pip install --quiet --no-compile $(3)

ifdef CSMAT_DATA
# Absolute, for the tasks that change folder. A missing folder keeps its name, which they then refuse.
override CSMAT_DATA := $(shell cd "$(CSMAT_DATA)" 2>/dev/null && pwd || echo "$(CSMAT_DATA)")
export CSMAT_DATA
endif

.PHONY: help demo test lint bench $(SCRIPTS) bench-specialists docs pictures dist clean
.PHONY: test-checked test-packages test-oldest test-newest

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z].*## / { sub("%", "NAME"); printf "%-15s%s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.with-plot ## Build in a virtual environment and run the demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.with-dev ## Run the tests and doctests; CSMAT_DATA adds those on real data
	$(BIN)/pytest $(SIDE_BY_SIDE) $(SUITE)

# cython-lint looks for pycodestyle on the path.
lint: $(VENV)/.with-dev ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(KERNELS)
	$(BIN)/mypy

bench: $(VENV)/.with-bench ## Time the fits with pytest-benchmark
	$(BIN)/pytest bench $(ARGS)

$(SCRIPTS): \
bench-%: $(VENV)/.with-bench ## Run bench/NAME.py; docs/performance.md lists the names
	$(BIN)/python bench/$*.py $(ARGS)

bench-specialists: $(VENV)/.with-specialists
	$(BIN)/python bench/specialists.py $(ARGS)

docs: $(VENV)/.with-dev ## Rebuild docs/api.md from the docstrings
	$(BIN)/python tools/build_api.py

pictures: $(VENV)/.with-dev ## Redraw the pictures of docs/plots.md
	$(BIN)/python tools/draw_plots.py

dist: build/dist/.built ## Build the sdist, and a wheel from it, in build/dist

test-checked: dist ## Run the tests on a separate build with bounds checks and AddressSanitizer
	export CSMAT_CHECKED=1 && $(call inside,checked,$(PYTHON),"$(SDIST)[test]") && \
		$(SANITIZED) bin/pytest --capture=sys $(SUITE)

test-packages: dist ## Install and use the sdist, the wheel and the last commit's git URL
	ls "$(DIST)"/*-cp311-abi3-*.whl
	$(call inside,sdist,$(PYTHON),"$(SDIST)") && $(SMOKE)
	$(call inside,wheel,$(PYTHON),"$(WHEEL)") && $(SMOKE)
	$(call inside,git,$(PYTHON),"git+file://$(CURDIR)") && $(SMOKE)

# The wheel is compiled against the newest SciPy, whose BLAS signatures the oldest must match.
test-oldest: dist ## Test the wheel with the oldest declared dependencies on PYTHON_OLDEST
	$(PYTHON) tools/oldest_pins.py > build/oldest.txt
	$(call inside,oldest,$(PYTHON_OLDEST),"$(WHEEL)[test]" -c "$(CURDIR)/build/oldest.txt") && \
		$(SMOKE) && bin/pytest $(SIDE_BY_SIDE) $(SUITE)

test-newest: dist ## Test a source build with the newest dependencies on PYTHON_NEWEST, and the wheel
	$(call inside,newest-wheel,$(PYTHON_NEWEST),"$(WHEEL)") && $(SMOKE)
	$(call inside,newest,$(PYTHON_NEWEST),"$(SDIST)[test]") && bin/pytest $(SIDE_BY_SIDE) $(SUITE)

clean: ## Remove the builds and their environments
	rm -rf build .venv csmat.egg-info csmat/*.so csmat/_kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra. Cython alone would not notice new directives in setup.py.
$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	CYTHON_FORCE_REGEN=1 $(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@

build/dist/.built: $(PACKAGE_INPUTS)
	rm -rf build/dist
	$(call inside,build,$(PYTHON),build) && bin/python -m build --outdir "$(DIST)" "$(CURDIR)"
	touch $@
