PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

SEEDS ?= 1-10

.PHONY: demo quick test simulate chaos mutations bench installs lint setup postgres extras constraints

demo: setup
	@$(BIN)/duly demo

QUICK := tests/rules tests/timers tests/test_layout.py tests/test_auditor.py tests/test_rails.py \
	tests/gateway/test_nacha.py tests/gateway/test_stripe.py tests/daemon/test_grants.py \
	tests/daemon/test_settings.py tests/storage/test_identity.py tests/storage/test_schema.py \
	tests/storage/test_migrations.py::test_the_migrations_produce_exactly_the_schema_that_people_read \
	tests/test_simulation.py::test_each_mutation_still_fits_the_code

quick: setup
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal $(QUICK)

# Compiled first, for where Python is told not to cache that: the tests start `duly` many times.
test: setup
	@$(BIN)/python -m compileall -q daemon actors storage gateway timers
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

simulate: setup
	$(BIN)/python -m tests.simulation.many --seeds $(SEEDS) $(OPTIONS)

chaos: setup
	@sh etc/install.sh pgbouncer
	$(BIN)/python -m tests.chaos.run $(OPTIONS)

mutations: setup
	$(BIN)/python -m tests.mutations $(if $(ONLY),"$(ONLY)")

bench: setup
	@$(PYTHON) -m venv .venv/peers
	@.venv/peers/bin/pip install --quiet --disable-pip-version-check -r tests/bench/peers/requirements.txt
	$(BIN)/python -u -m tests.bench.run $(ONLY)

installs: setup
	$(BIN)/python -m tests.installs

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
	@$(BIN)/python -c 'from storage.postgres.cluster import find_binaries; find_binaries()' 2>/dev/null || sh etc/install.sh postgresql

# What some tests need, and skip without.
extras: $(INSTALLED)
	@for program in chromium curl git npm pgbouncer; do sh etc/install.sh $$program; done
	@sh etc/install.sh promtool prometheus
	@sh etc/install.sh systemd-analyze systemd
	npm install --silent --no-save --no-package-lock --prefix .venv oidc-provider@8.8.1 axe-core@4.10.3
	@# Its own environment, since it needs an older httpx than Duly does.
	$(PYTHON) -m venv .venv/client
	.venv/client/bin/pip install --quiet --disable-pip-version-check openapi-python-client==0.29.1

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv && $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip list --format=freeze --exclude duly --exclude pip --exclude setuptools > constraints.txt
