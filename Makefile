# Each target sets up what it needs. BASE_PYTHON must be 3.11 or newer.
BASE_PYTHON ?= python3
PYTHON := .venv/bin/python

.PHONY: demo test lint clean

demo: .venv/installed
	$(PYTHON) -m abgate demo

test: .venv/ready
	$(PYTHON) -m pytest -q -rs -n auto

lint: .venv/ready
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy --strict

clean:
	rm -rf .venv .peers build dist

.venv/installed: setup.cfg
	$(BASE_PYTHON) -m venv .venv
	$(PYTHON) -m pip install -q -e .
	touch $@

.venv/ready: .venv/installed
	$(PYTHON) -m pip install -q -e '.[test,lint]'
	touch $@

include benchmarks/peers.mk
