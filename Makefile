# Each target sets up what it needs: Python packages go into .venv, all else into .cache.

PYTHON ?= python3
WORKERS ?= 3
# Extra arguments: `make run ARGS="--bind 127.0.0.1:9000"`, `make load ARGS="--users 50"`.
ARGS =

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --constraints constraints.txt
PYTEST := -m pytest -q -n $(WORKERS) --dist loadfile

# Python 3.11 and 3.13 get different versions of Quart, so what touches Quart runs on both.
OTHER_VERSION = $(shell $(BIN)/python -c \
	'import sys; print("==3.11" if sys.version_info >= (3, 13) else ">=3.13")')
CORE_TESTS = tests/demo tests/e2e tests/core \
	--ignore tests/e2e/test_install.py --ignore tests/e2e/test_browser.py

.PHONY: run test test-other-python lint load bench chaos fuzz programs clean
.NOTPARALLEL:

run: .venv/.runtime
	$(BIN)/python -m gateway serve $(ARGS)

test: lint programs test-other-python
	$(BIN)/python $(PYTEST) $(ARGS)

test-other-python: .venv/.dev
	@if python=$$($(BIN)/python tests/support/interpreters.py '$(OTHER_VERSION)'); then \
		set -ex; \
		$(BIN)/uv venv --quiet --allow-existing --python "$$python" .venv-other; \
		$(INSTALL) --python .venv-other/bin/python --editable '.[redis]' --group dev; \
		RUNWIRE_TEST_MODES=tuned .venv-other/bin/python $(PYTEST) $(CORE_TESTS); \
	else \
		echo "Install one to have the core tested on both versions of Quart."; \
		test "$$CI" != true; \
	fi

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Not `load` first: at the start of a line, that word is a directive of make.
bench chaos fuzz load: .venv/.dev programs
	$(BIN)/python -m tests.$@ $(ARGS)

programs:
	@sh .ci/install-programs

clean:
	rm -rf .venv .venv-other .cache

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Runwire needs Python 3.11 or newer: make PYTHON=python3.13"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable '.[redis]'
	@touch $@

.venv/.dev: .venv/.runtime
	$(INSTALL) --python $(BIN)/python --group dev
	@touch $@
