BIN := .venv/bin
SERVER_PACKAGES := redis-server postgresql
TEST_PACKAGES := $(SERVER_PACKAGES) pgbouncer chromium gcc g++ libc6-dev git openssl

# The tests start hundreds of Python processes, which need cached bytecode to start quickly.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint cluster bench test-packages

demo: .venv/base
	mkdir -p .demo
	$(BIN)/rasidnet run gabor --method hybrid --method rasid --seeds 20 --db .demo/rasidnet.db

# Many tests wait for servers and leases, so more test processes than cores are useful.
test: .venv/dev test-packages
	$(BIN)/pytest -q --numprocesses 4 --dist worksteal

test-fast: .venv/dev
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal -m 'not integration'

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

cluster: .venv/web
	scripts/install-system-packages.sh $(SERVER_PACKAGES)
	$(BIN)/python -m deploy.cluster

bench: .venv/bench
	$(BIN)/python -m benchmarks.everything

test-packages:
	scripts/install-system-packages.sh $(TEST_PACKAGES)

$(BIN)/python:
	scripts/create-venv.sh

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev .venv/bench .venv/web: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
