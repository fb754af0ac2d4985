PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# One worker more than there are cores, since some tests mostly wait.
PYTEST := $(BIN)/pytest --numprocesses $(shell expr $$(nproc) + 1) --dist worksteal
QUICK := checks resources spatial_assets tests/checks tests/sensors/test_plan.py \
	tests/spatial_assets/gate tests/spatial_assets/test_config.py \
	tests/spatial_assets/lifecycle/test_decisions.py

.PHONY: demo test quick lint bench

demo: .venv/.product
	@$(BIN)/python -m spatial_assets.demo

test: lint
	$(PYTEST)

quick: lint
	$(PYTEST) $(QUICK)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.product
