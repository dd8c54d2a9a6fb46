PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: run test test-quick lint tools test-versions test-reference differential stories robustness soak bench lock

run: $(READY)
	@$(BIN)/apiserver serve --kubeconfig .run/kubeconfig --cert-dir .run/certs $(ARGS)

test: .venv/installed-dev tools
	$(BIN)/pytest -n 2 $(ARGS)

test-quick: .venv/installed-dev
	$(BIN)/pytest -n 2 --quick -rfE --durations=5 --durations-min=2 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-versions: .venv/installed-dev tools
	sh tests/versions/run.sh

test-reference: .venv/installed-dev tools
	$(BIN)/pytest --reference $(ARGS)

differential stories robustness soak: .venv/installed-dev tools
	$(BIN)/python -m tests.$@ $(ARGS)

bench: .venv/installed-dev tools
	$(BIN)/python -m benchmarks $(ARGS)

tools:
	@sh tests/install-tools.sh

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --group dev \
		pyproject.toml --output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "apiserver needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(READY): pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable .
	@$(BIN)/python -m compileall -q apiserver
	@touch $@

.venv/installed-dev: $(READY)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	@touch $@
