PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo tools check test lint

install: $(INSTALLED)

# DeepSpeed is built against the torch that it finds, so torch goes first.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/kpce demo --out out/demo --overwrite

# The tests' S3 server. Without it, or without Chromium, the tests that need one say what to install.
tools:
	@if ! command -v weed >/dev/null && [ ! -x .tools/bin/weed ] && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge seaweedfs; \
	fi

# Lint, and the tests that neither start Ray nor train a network.
check: lint
	$(BIN)/pytest --numprocesses 2 -m "not ray and not training and not s3"

test: install tools
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 10

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
