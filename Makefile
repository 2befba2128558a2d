# make run CONFIG=configs/location.yaml ARGS="--config data_dir=/data"
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: install run test test-slow lint bench docs

install: .venv/installed

.venv/installed: pyproject.toml envs/pins.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint envs/pins.txt --editable '.[dp,text,dev]'
	touch $@

run: install
	$(BIN)/snakemake all --cores $(CORES) --quiet rules host $(if $(CONFIG),--configfile $(CONFIG)) $(ARGS)
	@echo
	@cat results/summary.txt
	@echo
	@echo "Table:  $$PWD/results/tables/table2.csv"
	@echo "Report: $$PWD/results/report.html"

test: install
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/training.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/distance.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/rotation.py

docs: install
	$(BIN)/python -m miaudit.pipeline.reference > docs/config-reference.md
