BIN := .venv/bin

.PHONY: install demo test lint services cluster bench

install: .venv/installed
	@echo 'Installed. `source .venv/bin/activate` gives this shell the leafindex command.'

demo: .venv/installed
	$(BIN)/leafindex demo

# Three processes for two cores: many tests wait for a service or a deadline.
test: .venv/installed-dev
	cluster/install.sh --browser
	$(BIN)/pytest --numprocesses 3 --dist loadscope

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

services:
	cluster/install.sh

cluster: .venv/installed services
	$(BIN)/python -m cluster

# GALLERY and QUERIES are folders of labelled images. WORK keeps indexes between runs.
bench: .venv/installed-bench services
	PATH="$(CURDIR)/$(BIN):$$PATH" benchmarks/run.sh "$(GALLERY)" "$(QUERIES)" "$(or $(WORK),.bench)"

.venv/installed: pyproject.toml .python-version
	./make-venv.sh
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml .python-version
	./make-venv.sh
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
