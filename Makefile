PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-examples lint gpu-check cpu-check

demo: $(VENV)/.installed
	$(BIN)/torchrun --standalone train.py --config configs/sample.yaml --out runs/demo --overwrite
	echo "Ada Lovelace wrote to the Royal Society from London." | $(BIN)/ner predict --ckpt runs/demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

# The HTTP, spaCy and Spark examples, whose packages are large. Spark needs Java 17 or later.
test-examples: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet -c constraints.txt -e '.[examples]'
	NER_SLOW=1 $(BIN)/python -m pytest tests/serving/test_pipelines.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu-check: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.gpu_check

# The same steps at toy size, for a machine without a card. Its figures mean nothing.
cpu-check: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.gpu_check --device cpu --model random:toy --sentences 32

$(VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
