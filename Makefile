PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
# Idle BLAS and OpenMP threads spin, and would take the cores from the servers.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
# Tests and benchmarks start hundreds of processes, each of which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo stack test lint faults soak fuzz bench protos lock

demo: .venv/.base  ## A simulated city, in a throwaway folder
	$(BIN)/trapnet demo

stack: .venv/.base  ## The streaming platform, on a local Kafka and TimescaleDB
	$(BIN)/python -m infra.stack

test: lint  ## Every check and test, on real servers
	$(ONE_THREAD) $(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m infra.tools buf lint proto

faults: .venv/.dev  ## 100 random faults over a million frames, on three brokers
	$(BIN)/python -m tests.faults.long faults $(ARGS)

soak: .venv/.dev  ## 30 minutes of steady load, watching memory
	$(BIN)/python -m tests.faults.long soak $(ARGS)

fuzz: .venv/.dev  ## 20,000 damaged inputs for every parser, from a fresh seed
	seed=$$(date +%s); echo "seed $$seed"; \
	TRAPNET_FUZZ_ROUNDS=20000 TRAPNET_FUZZ_SEED=$$seed $(ONE_THREAD) $(BIN)/pytest tests/faults/test_fuzz.py

bench: .venv/.dev  ## Speed against the baselines; writes build/bench.json
	$(ONE_THREAD) $(BIN)/python -m tests.benchmarks.run $(ARGS)

protos: .venv/.dev  ## Regenerate trapnet.v1 after changing proto/
	$(BIN)/python -m infra.protos

lock: $(UV)  ## Pin versions again after changing pyproject.toml
	$(LOCK) --all-extras --group dev --output-file constraints.txt

.env:  ## Random secrets for Docker Compose
	umask 077; for name in POSTGRES_PASSWORD GRAFANA_PASSWORD TRAPNET_ADMIN_KEY TRAPNET_DASHBOARD_SECRET; do \
		echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(24))')"; done > $@

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.base: pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable '.[torch,umap]' --group dev
	touch $@ .venv/.base
