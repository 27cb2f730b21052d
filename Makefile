PYTHON ?= python3
# auto, gpu, cpu or transformers
ENGINE ?= auto
BIN := .venv/bin

.PHONY: setup demo test

setup:
	@$(PYTHON) scripts/install.py $(ENGINE)

demo:
	@$(PYTHON) scripts/install.py $(ENGINE) --lean
	$(BIN)/evaluator run contracts/quickstart.toml $$(cat .venv/demo-flags)

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist worksteal
