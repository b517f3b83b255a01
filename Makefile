PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest

.PHONY: demo test lint bench docs

demo: .venv/installed
	$(BIN)/comppow demo $(ARGS)

# Many tests wait on real processes, so four workers suit even two cores.
# Tests that time a real job run last, with the machine to themselves. Status 5 says that ARGS selected none.
test: .venv/installed
	$(PYTEST) -n 4 --dist loadfile -m "not alone" $(ARGS)
	$(PYTEST) $(ARGS) -m alone || test $$? = 5

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/installed
	$(BIN)/python -m comppow.cli.reference > docs/commands.md

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@
