# Every target sets up what it needs, in .venv.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --quiet
OLDEST ?= build/oldest
# Numba keeps the loops that it compiles, so the first command need not wait for them.
compile = $(BIN)/python -c 'import sim; sim.explain(sim.Attention()); sim.sync(sim.Attention(s0=256))'
pytest = OPENBLAS_NUM_THREADS=1 $(1)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

.PHONY: docs serve test test-all test-oldest lint bench bench-all dev

serve: .venv/runtime
	$(BIN)/fa-explorer serve $(ARGS)

test: dev
	$(call pytest,$(BIN))

# Also the long sweeps, of which `test` takes a sample or none. Run it before a release.
test-all: dev
	$(call pytest,$(BIN)) --thorough

# `test`, with every dependency at the lower bound that pyproject.toml declares.
test-oldest: dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --all-extras -r pyproject.toml --editable .
	$(call pytest,$(OLDEST)/bin)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The targets of whole commands, in a few minutes. bench-all adds the engine, the page, and every command on every kernel.
bench: dev
	$(BIN)/python -m benchmarks.ratios $(ARGS)

bench-all: dev
	status=0; for name in ratios speed steady checker stopping repaint tune commands; do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# Rewrites the manual's generated tables.
docs: dev
	$(BIN)/python -m docs.tables $(ARGS)

dev: .venv/development

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "fa-explorer needs Python 3.11 or later; name one with PYTHON=" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	$(compile)
	touch $@

.venv/development: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	$(compile)
	touch $@ .venv/runtime
