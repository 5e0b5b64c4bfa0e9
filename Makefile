PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
OLDEST_PYTHON ?= python3.12
DATA ?= ../shared/data
CORPORA := $(DATA)/commonvoice $(DATA)/speechocean762 $(DATA)/commonvoice-english/*.csv \
	$(DATA)/saarbruecken/speakers.csv
RECIPE_best := features.loud_only=true features.embedding.thinning_layer=5 \
	features.embedding.precision=int8
RECIPE_classic := features.loud_only=true
BIN := .venv/bin
EDGE := .venv-edge/bin
OLDEST_TORCH := torch==2.11.0 cuda-bindings==13.0.3
EDGE_TESTS := tests/kernels tests/dsp tests/features tests/hearing tests/models \
	tests/engine/devices tests/engine/test_run.py tests/test_*.py
PYTEST := pytest -n 2 --dist loadfile
# Two test processes share the cores, so torch's idle threads must not spin.
test test-slow test-edge: export OMP_WAIT_POLICY := PASSIVE
# Tests start many processes, and without bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-edge lint results classic best card-classic card-best \
	distilled voiceprints

install: .venv/installed

demo: .venv/installed
	$(BIN)/gpuprof demo

test: .venv/installed-dev
	$(BIN)/$(PYTEST) -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/$(PYTEST) -m slow

# The oldest Python and torch, and every kernel linked for three more generations of GPU.
test-edge: .venv-edge/installed
	$(EDGE)/$(PYTEST) --every-card -m 'not corpus and not slow' $(EDGE_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

results: .venv/installed
	$(BIN)/python -m gpuprof.benchmarks.results $(DATA) docs/results.md

# Status 3 says that some recordings held no speech.
classic best: .venv/installed
	$(BIN)/gpuprof train $(CORPORA) system=$@ $(RECIPE_$@) -o gpuprof/models/bundled/$@ || [ $$? = 3 ]

card-classic card-best: card-%: .venv/installed
	$(BIN)/python -m gpuprof.benchmarks.accuracy $(CORPORA) system=$* $(RECIPE_$*) \
		--leave-out saarbruecken --by voice

distilled: .venv/installed
	$(BIN)/python -m gpuprof.training.distil $(CORPORA) \
		-o gpuprof/features/weights/distilled.safetensors

voiceprints: .venv/installed
	$(BIN)/python -m gpuprof.training.voiceprints $(CORPORA) \
		-o gpuprof/hearing/voices/voiceprints.safetensors

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# torch goes in first, as a user's would, and must be there still.
.venv-edge/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv .venv-edge
	$(EDGE)/pip install --quiet $(OLDEST_TORCH)
	$(EDGE)/pip install --quiet --editable '.[test]'
	for kept in $(OLDEST_TORCH); do $(EDGE)/pip freeze | grep -x $$kept || exit; done
	touch $@
