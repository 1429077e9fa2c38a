PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-gpu benchmark lint frontend docs

demo: .venv/installed
	rm -rf runs/demo
	$(BIN)/mlgym run --config configs/demo.yaml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

test-gpu: .venv/installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(BIN)/pytest -m gpu
	$(BIN)/mlgym doctor
	$(MAKE) benchmark

benchmark: .venv/installed-dev
	$(INSTALL) --editable '.[benchmarks]'
	$(BIN)/python benchmarks/sweep.py

docs: .venv/installed
	$(BIN)/mlgym components --markdown > docs/components.md
	$(BIN)/python -m mlgym_openset pages

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

frontend:
	cd mlboard/frontend && npm ci --no-audit --no-fund && npm run lint && npm run typecheck && npm test && npm run build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
