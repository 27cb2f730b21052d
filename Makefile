PYTHON ?= python3
# auto, gpu, cpu or transformers
ENGINE ?= auto
BIN := .venv/bin

.PHONY: setup demo lint quick test

setup:
	@$(PYTHON) scripts/install.py $(ENGINE)

demo:
	@$(PYTHON) scripts/install.py $(ENGINE) --lean
	$(BIN)/evaluator run contracts/quickstart.toml $$(cat .venv/demo-flags)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: lint
	$(BIN)/pytest -n 2 --dist worksteal -q -m "not model and not slow"

test: lint
	$(BIN)/pytest -n 2 --dist worksteal
