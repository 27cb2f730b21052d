PYTHON ?= python3
# auto, gpu, cpu or transformers
ENGINE ?= auto
BIN := .venv/bin

.PHONY: setup demo lint quick test kept

setup:
	@$(PYTHON) scripts/install.py $(ENGINE)
	@$(BIN)/python -m compileall -q evaluator tests

demo:
	@$(PYTHON) scripts/install.py $(ENGINE) --lean
	$(BIN)/evaluator run contracts/quickstart.toml $$(cat .venv/demo-flags)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: lint
	$(BIN)/pytest -n 2 --dist loadgroup -q -m "not model and not slow"

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup

kept: setup
	$(BIN)/pytest -q --rewrite tests/test_kept_outputs.py tests/test_released_interface.py
