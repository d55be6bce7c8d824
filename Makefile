# Each target sets up what it needs in .venv. It takes Python 3.11 or newer: make PYTHON=python3.12 test
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST_TESTS ?= tests/io/test_containers.py tests/test_docs.py tests/test_examples.py tests/test_compiled.py tests/sweeps/test_parallel.py \
  tests/test_cluster_failures.py tests/rerankers/test_ilp.py tests/backbones/test_outside.py
SHELL := bash
.SHELLFLAGS := -o pipefail -c

.PHONY: demo test test-slow test-spark test-lowest lint docs reference bench backbones

# The README's five steps, on a copy of the example data.
demo: export PATH := $(abspath $(BIN)):$(PATH)
demo: $(VENV)/.core
	@mkdir -p demo && cp examples/data/*.csv demo/
	@cd demo && sh ../examples/demo.sh
	@printf '\nThe files are in demo/: open demo/report.html. For the provfair command, run: . %s/activate\n' '$(BIN)'

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto -m 'not slow and not spark'

# Long simulations, property tests, and tests that start processes or drive the TUI.
test-slow: $(VENV)/.test
	$(BIN)/pytest -q -n auto -m 'slow and not spark'

# These need Java 17 or newer.
test-spark: $(VENV)/.test $(VENV)/.spark
	$(BIN)/pytest -q -n 2 --dist loadfile -m spark tests/spark

# The README's commands and a use of each dependency, on the lowest versions that pyproject.toml allows.
test-lowest:
	$(MAKE) VENV=.venv-lowest .venv-lowest/.lowest
	.venv-lowest/bin/python -c 'import provfair_cli.tui.app'
	.venv-lowest/bin/pytest -q -n auto $(LOWEST_TESTS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual as a site. Any warning fails it, and so does a link to a missing page, file or heading.
docs: $(VENV)/.docs
	rm -rf site
	$(BIN)/sphinx-build -q -W --keep-going -c docs . site
	@echo 'Open site/index.html.'

# The man pages and docs/commands.md, from the commands' own declarations.
reference: $(VENV)/.core
	$(BIN)/python scripts/make_reference.py

# In an environment of its own, since the peers hold pandas back.
bench:
	$(MAKE) VENV=.venv-bench .venv-bench/.bench
	.venv-bench/bin/python -m pip install -q --no-deps rectools
	.venv-bench/bin/python -m benchmarks.peers $(ROWS)

# With these installed, the tests cover wmf, pf, neumf and vaecf too.
backbones: $(VENV)/.backbones

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "provfair needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	@echo 'Installing provfair in $(VENV). This takes a minute or two, the first time only.'
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[test]'
	$(BIN)/python -m pip install -q --only-binary lightfm-next -e '.[lightfm]' \
	  || echo 'LightFM has no wheel for this platform, so its tests will skip.'
	@touch $@

# Without PyTorch, whose build on PyPI takes several gigabytes.
$(VENV)/.lowest: pyproject.toml scripts/lowest_versions.py | $(BIN)/python
	$(BIN)/python scripts/lowest_versions.py > $(VENV)/lowest.txt
	$(BIN)/python -m pip install -q --only-binary :all: --no-binary lightfm-next -c $(VENV)/lowest.txt \
	  -e '.[test,lightfm]' cornac implicit
	@touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	@touch $@
