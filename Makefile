PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	rm -rf output/demo
	$(BIN)/sb3-reinforce compare --env CartPole-v1 --algos reinforce ppo --seeds 3 -n 40000 --n-evaluations 40 --workers 2 -f output/demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 -q

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
