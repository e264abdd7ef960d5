PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
READY := $(VENV)/.ready
C_FILES := $(shell find pytest_compiletime -name "*.[ch]")

.PHONY: demo test lint docs matrix heavy wheel setup

demo: $(READY)
	"$(BIN)/python" scripts/demo.py

test: $(READY)-compilers
	"$(BIN)/python" -m pytest tests -n 2 --dist worksteal
	cd sample_project && "$(BIN)/python" -m pytest

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict
	"$(BIN)/lint-imports"

# The manual as a site, in build/docs/site.
docs: .venv-docs/.ready
	.venv-docs/bin/python scripts/build_docs.py

.venv-docs/.ready: constraints/docs.txt
	test -x .venv-docs/bin/pip || $(PYTHON) -m venv .venv-docs
	.venv-docs/bin/python -m pip install --quiet --disable-pip-version-check -c constraints/docs.txt zensical
	touch $@

# MATRIX picks corners and tests, as in MATRIX="--quick oldest".
matrix:
	$(PYTHON) scripts/matrix.py $(MATRIX)

# The adapters of the largest compilers, each in an environment of its own.
heavy:
	$(PYTHON) scripts/matrix.py mlir quadrants dace gt4py torch warp cute tilelang helion cutile

# A manylinux wheel for $(PYTHON) and this machine's kind of CPU, in dist/.
wheel:
	$(PYTHON) scripts/wheel.py

setup: $(READY)

# The stamp comes last, so that an install that was cut short is tried again.
$(READY): pyproject.toml setup.py constraints.txt pytest_compiletime.pth $(C_FILES)
	test -x "$(BIN)/pip" || $(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[cuda13,dev]"
	touch $@

# Over a gigabyte, which the demo can do without.
$(READY)-compilers: $(READY)
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt -r tests/requirements.txt
	touch $@
