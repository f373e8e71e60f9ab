PYTHON ?= python$(shell cat .python-version)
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

.venv/.installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# Box2D comes as source, and its build does not ask for SWIG.
.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install -q swig setuptools
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation box2d-py
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
