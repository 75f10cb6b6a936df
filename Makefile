PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= auto

.PHONY: demo test test-slow lint lock

demo: .venv/.runtime
	@$(BIN)/gate demo

test: .venv/.dev
	$(BIN)/pytest -q -n $(WORKERS) -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest -q -n $(WORKERS) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(BIN)/uv
	$(BIN)/uv pip compile -q pyproject.toml --generate-hashes --universal --python-version 3.11 --no-header \
		--extra dashboard --group dev -o requirements/dev.txt
	$(BIN)/uv pip compile -q pyproject.toml --generate-hashes --universal --python-version 3.11 --no-header \
		--no-annotate -c requirements/dev.txt -o requirements/runtime.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r $<
	$(BIN)/uv pip install -q --python $(BIN)/python --no-deps -e .
	@touch $@
