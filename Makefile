# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
ADD_ONS ?= .venv-add-ons
CONSUMERS ?= .venv-mlir
BIN := $(VENV)/bin

.PHONY: demo test lint test-oracle test-mlir test-jax fuzz bench protos

demo: $(VENV)/.ready
	$(BIN)/python examples/spirals.py

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

test-oracle: export TFLOWER_ORACLE_PYTHON = $(abspath $(PEERS))/bin/python
test-oracle: export TFLOWER_ADD_ONS_PYTHON = $(abspath $(ADD_ONS))/bin/python
test-oracle: $(VENV)/.ready $(PEERS)/.ready $(ADD_ONS)/.ready
	$(BIN)/python tests/oracle
	$(BIN)/python tests/oracle/python_api.py
	$(BIN)/python tests/oracle/public_names.py
	$(BIN)/python tests/oracle/positions.py
	$(BIN)/python tests/oracle/exports.py
	$(BIN)/python tests/oracle/exchange.py
	$(BIN)/python tests/oracle/coexistence.py

# CASES may name case folders, to run in place of the table of primitives.
test-mlir: $(VENV)/.ready $(CONSUMERS)/.ready
	TFLOWER_MLIR_PYTHON=$(abspath $(CONSUMERS))/bin/python $(BIN)/python tests/oracle/mlir $(CASES)

test-jax: export TFLOWER_ORACLE_PYTHON = $(abspath $(PEERS))/bin/python
test-jax: $(VENV)/.ready $(PEERS)/.ready $(CONSUMERS)/.ready
	TFLOWER_MLIR_PYTHON=$(abspath $(CONSUMERS))/bin/python $(BIN)/python tests/oracle/mlir/importing.py

fuzz: $(VENV)/.ready
	TFLOWER_FUZZ_COUNT=20000 $(BIN)/python -m pytest -q -n auto

bench: $(VENV)/.ready $(PEERS)/.ready
	mkdir -p build
	$(BIN)/python benchmarks/run.py --peers-python $(abspath $(PEERS))/bin/python --json build/bench.json
	$(BIN)/python benchmarks/chart.py build/bench.json build/bench.svg

protos: $(VENV)/.ready
	$(BIN)/python -m grpc_tools.protoc -Iruntime/protos -oruntime/protos/descriptors.binpb \
		$(sort $(notdir $(wildcard runtime/protos/*.proto)))

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q tflower compiler passes runtime tools
	touch $@

# TensorFlow and the other peers live apart, as tflower needs none of them.
$(PEERS)/.ready:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet tensorflow-cpu tf2onnx onnxruntime
	$(PEERS)/bin/pip install --quiet --no-deps openvino
	touch $@

# TensorFlow Text and the forests' ops are built for one release of TensorFlow, and not always the newest.
$(ADD_ONS)/.ready:
	$(PYTHON) -m venv $(ADD_ONS)
	$(ADD_ONS)/bin/pip install --quiet --no-compile 'tensorflow-cpu==2.21.*' ydf
	$(ADD_ONS)/bin/pip install --quiet --no-compile --no-deps 'tensorflow-text==2.21.*' 'ydf-tf==2.21.*'
	touch $@

$(CONSUMERS)/.ready:
	$(PYTHON) -m venv $(CONSUMERS)
	$(CONSUMERS)/bin/pip install --quiet jax iree-base-compiler iree-base-runtime
	touch $@
