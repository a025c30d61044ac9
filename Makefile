PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint setup postgres constraints

demo: setup
	@$(BIN)/duly demo

test: setup
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(INSTALLED) postgres

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Duly needs Python 3.11 or later. Run: make PYTHON=python3.11")'
	@echo "Installing Python packages into .venv" >&2
	@$(PYTHON) -m venv .venv || { sh etc/install.sh venv && $(PYTHON) -m venv .venv; }
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

postgres: $(INSTALLED)
	@$(BIN)/python -c 'from storage.cluster import find_binaries; find_binaries()' 2>/dev/null || sh etc/install.sh postgresql

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv && $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip list --format=freeze --exclude duly --exclude pip --exclude setuptools > constraints.txt
