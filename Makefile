PYTHON ?= python3
# Tests often wait for a server, so three at a time are quicker even on two cores.
PYTEST_ARGS ?= -n 3
BIN := .venv/bin
READY := .venv/ready

.PHONY: venv demo test test-all test-system test-upgrade test-wheel soak bench lint

venv: $(READY)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(READY): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/pglof demo

test: $(READY)
	$(BIN)/pytest $(PYTEST_ARGS)

test-all: $(READY)
	for version in 15 16 17 18; do PGLOF_TEST_PG_VERSION=$$version $(MAKE) test || exit; done

test-system: $(READY)
	$(BIN)/pytest -m system

test-upgrade: $(READY)
	$(BIN)/pytest -m upgrade

test-wheel: $(READY)
	$(BIN)/pytest -m wheel

soak: $(READY)
	$(BIN)/pytest -m soak

# Either variable would keep the peers' BLAS from using all that the processor has.
bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[bench]'
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench $(BENCH)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
