PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable
# Two workers more than there are cores, since some tests mostly wait.
WORKERS := --numprocesses $(shell expr $$(nproc) + 2) --dist worksteal
PYTEST := $(BIN)/pytest $(WORKERS)
QUICK := spatial_assets tests/checks $(addprefix tests/spatial_assets/, \
	config gate geo planner pipeline/test_decisions.py)

# For `oldest` and `newest`, which CI does not run.
ENDS ?= .ends
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
TESTS ?= $(WORKERS)

.PHONY: demo test test-all quick lint kills bench oldest newest

demo: .venv/.product
	@$(BIN)/python -m spatial_assets.demo

test: lint .venv/.pygeoapi
	$(PYTEST) --one-slow-case

test-all: lint .venv/.pygeoapi
	$(PYTEST)

quick: lint
	$(PYTEST) $(QUICK)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

kills: .venv/.dev
	KILLS=1000 $(BIN)/pytest --numprocesses 2 -rP tests/production/test_kills.py

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# Every direct dependency at its lower bound. pip backtracks through boto3's releases without end.
oldest:
	$(OLDEST_PYTHON) -m venv --clear $(ENDS)/$@
	sed -n '/^dependencies/,/^test/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' \
		| sed 's/>=/==/' > $(ENDS)/$@/bounds.txt
	$(ENDS)/$@/bin/pip install --quiet uv
	$(ENDS)/$@/bin/python -m uv pip install --quiet --constraint $(ENDS)/$@/bounds.txt --editable '.[test]'
	$(ENDS)/$@/bin/pytest $(TESTS)

# Everything at its latest release.
newest:
	$(NEWEST_PYTHON) -m venv --clear $(ENDS)/$@
	$(ENDS)/$@/bin/pip install --quiet --editable '.[test]'
	$(ENDS)/$@/bin/pytest $(TESTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.product

# A real server to test against. It has an environment of its own, since its pins are not ours.
.venv/.pygeoapi: | $(BIN)/python
	$(BIN)/python -m venv --clear .venv/pygeoapi
	.venv/pygeoapi/bin/python -m pip install --quiet $(PIP_OPTIONS) pygeoapi==0.21.0
	@touch $@
