PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
EXAMPLE = bids_examples/pictures

.PHONY: demo test test-lowest lint docs bench

# Modules are compiled as they are first imported, as most of those installed never are.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = $(BIN)/python -m pip install --quiet --no-compile $(PIP_FLAGS) --editable

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@

demo: $(VENV)/.installed
	$(BIN)/python -m nipype_rsa.io.example $(EXAMPLE)
	$(BIN)/nipype-rsa $(EXAMPLE) demo participant --n-permutations 199 \
		--features $(EXAMPLE)/code/features/*.tsv --atlas $(EXAMPLE)/code/atlas/*.nii.gz
	$(BIN)/nipype-rsa $(EXAMPLE) demo group

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal

test-lowest:
	mkdir -p .venv-lowest
	sed -n 's/^    "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-lowest/bounds.txt
	$(MAKE) test VENV=.venv-lowest PIP_FLAGS='--constraint .venv-lowest/bounds.txt'

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build

bench: $(VENV)/.installed-bench
	$(BIN)/python benchmarks/speed.py
