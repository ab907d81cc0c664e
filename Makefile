# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# TensorFlow and the other peers live apart, as tflower needs none of them. A variable that is set names your own.
peer = $(or $(shell PYTHON=$(PYTHON) .ci/peer $1),$(error Cannot install the peer $1))
using = $1=$(or $($1),$(call peer,$2))
TENSORFLOW = $(call using,TFLOWER_ORACLE_PYTHON,tensorflow)
TENSORFLOW_1 = $(call using,TFLOWER_ORACLE_V1_PYTHON,tensorflow-1)
ADD_ONS = $(call using,TFLOWER_ADD_ONS_PYTHON,add-ons)
CONSUMERS = $(call using,TFLOWER_MLIR_PYTHON,mlir)
ORACLE_SCRIPTS := $(addprefix oracle-,composites exports python_api exchange coexistence positions damaged_text c_programs)
ORACLE := oracle-ops oracle-v1 oracle-slim oracle-public_names $(ORACLE_SCRIPTS)

.PHONY: demo test lint test-oracle $(ORACLE) test-mlir test-jax fuzz bench protos

demo: $(VENV)/.ready
	$(BIN)/python examples/spirals.py

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q -n auto --dist worksteal --durations 10

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# The parts can run side by side: make --jobs 2 --output-sync test-oracle
test-oracle: $(ORACLE)

oracle-ops: $(VENV)/.ready
	$(TENSORFLOW) $(ADD_ONS) $(BIN)/python tests/oracle

oracle-v1: $(VENV)/.ready
	$(TENSORFLOW_1) $(BIN)/python tests/oracle/v1

oracle-public_names: $(VENV)/.ready
	$(TENSORFLOW) $(TENSORFLOW_1) $(BIN)/python tests/oracle/public_names.py

oracle-slim: $(VENV)/.ready
	$(BIN)/python tests/oracle/slim.py

$(ORACLE_SCRIPTS): oracle-%: $(VENV)/.ready
	$(TENSORFLOW) $(BIN)/python tests/oracle/$*.py

# CASES may name case folders, to run in place of the table of primitives.
test-mlir: $(VENV)/.ready
	$(CONSUMERS) $(BIN)/python tests/oracle/mlir $(CASES)

test-jax: $(VENV)/.ready
	$(TENSORFLOW) $(CONSUMERS) $(BIN)/python tests/oracle/mlir/importing.py

fuzz: $(VENV)/.ready
	TFLOWER_FUZZ_COUNT=20000 $(BIN)/python -m pytest -q -n auto

bench: $(VENV)/.ready
	mkdir -p build
	$(BIN)/python benchmarks/run.py --peers-python $(call peer,tensorflow) --json build/bench.json
	$(BIN)/python benchmarks/chart.py build/bench.json build/bench.svg

protos: $(VENV)/.ready
	$(BIN)/python -m grpc_tools.protoc -Iruntime/protos -oruntime/protos/descriptors.binpb \
		$(sort $(notdir $(wildcard runtime/protos/*.proto)))

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q tflower compiler passes runtime tools
	touch $@
