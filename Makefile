PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml

.PHONY: demo stack test lint bench protos lock

demo: .venv/.base  ## A simulated city, in a throwaway folder
	$(BIN)/trapnet demo

stack: .venv/.base  ## The streaming platform, on a local Kafka and TimescaleDB
	$(BIN)/python -m infra.stack

test: lint  ## Every check and test, on real servers
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m infra.tools buf lint proto

bench: .venv/.dev  ## Speed against the baselines; writes build/bench.json
	$(BIN)/python -m tests.benchmarks.run $(ARGS)

protos: .venv/.dev  ## Regenerate trapnet.v1 after changing proto/
	$(BIN)/python -m infra.protos

lock: $(UV)  ## Pin versions again after changing pyproject.toml
	$(LOCK) --all-extras --group dev --output-file constraints.txt

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.base: pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable '.[torch,umap]' --group dev
	touch $@ .venv/.base
