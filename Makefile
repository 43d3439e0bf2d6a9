# Each target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=python3.13

BIN := .venv/bin
PYTHON ?= python3.12 python3.13 python3.14 python3 python $(wildcard $(HOME)/.pyenv/versions/3.*/bin/python)
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 12))'
BENCHMARKS = $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))

# The tests run in a process per core, so the libraries' own threads would only compete.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test bench lint notebooks

demo: .venv/has-core
	$(BIN)/bayes-ppl check models/product_reviews.py --seed 1

test: .venv/has-dev
	$(ONE_THREAD) $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

bench: .venv/has-bench
	@failed=; for name in $(BENCHMARKS); do \
		$(BIN)/python -m benchmarks.$$name || failed="$$failed $$name"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed benchmarks:$$failed" >&2; exit 1; }

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bayes_ppl
	$(BIN)/lint-imports

notebooks: .venv/has-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter-execute --timeout 600 notebooks/*.ipynb

.venv/has-core .venv/has-dev .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/pip
	@$(BIN)/python $(NEW_ENOUGH) || { echo ".venv has no Python 3.12 or newer. Delete it and try again." >&2; exit 1; }
	@echo "Installing into .venv; the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@

$(BIN)/pip:
	@for python in $(PYTHON); do \
		if $$python $(NEW_ENOUGH) 2>/dev/null; then exec $$python -m venv .venv; fi; \
	done; \
	echo "bayes_ppl needs Python 3.12 or newer, and none was found. Install one, or name it: make PYTHON=/path/to/python" >&2; \
	exit 1
