PYTHON ?= python3
BIN := .venv/bin
COLLECTION := python/ansible_collections/allready/cluster
WHEELS ?= .wheels
FOR ?= 3.12
DIST ?= dist
MINUTES ?= 30
PART ?= main programs faults hangs watch first_call
# pytest's marks: of the tests that only `test` runs, and of those that have targets of their own.
NOT_QUICK := lab or torch or processes
APART := slow or driver or gpu or nccl
# The source files that the manual links to.
LINKED = $(shell grep -rho '\.\./python/[a-z_/]*\.[a-z]*' docs | cut -c4- | sort -u)
# Passed through the environment, so that a path is never read as shell.
export INVENTORY WHEELS DEVICE DIST
CHOSEN = $${INVENTORY:+-i "$$INVENTORY"}

.DEFAULT_GOAL := help
.PHONY: help setup demo plan provision check bench test test-quick test-slow test-driver test-nccl soak gpu-wheels test-gpu benchmark docs site lint collection lock

help: ## List the targets. Those that reach machines take INVENTORY=path
	@awk -F':.*## ' '/^[a-z-]+:.*## /{printf "  make %-12s %s\n", $$1, $$2}' Makefile

setup: .venv/.ready ## Create .venv, with allready and ansible-playbook in .venv/bin

.venv/.ready: pyproject.toml requirements-dev.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "allready needs Python 3.11 or later on this machine. Name one: make PYTHON=python3.12"; exit 1; }
	@echo "Setting up .venv ..."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv || { \
	  rm -rf .venv; echo "Python could not make a venv. On Debian and Ubuntu: sudo apt install python3-venv"; exit 1; }
	@$(BIN)/python -m pip install -qq --require-hashes -r requirements-dev.lock
	@$(BIN)/python -m pip install -qq --no-deps -e .
	@$(BIN)/python -m compileall -q python
	@touch $@

.venv/.torch: .venv/.ready
	@echo "Installing torch for the tests ..."
	@$(BIN)/python -m pip install -qq -e '.[torch]'
	@touch $@

.venv/.site: .venv/.ready
	@echo "Installing MkDocs ..."
	@$(BIN)/python -m pip install -qq 'mkdocs>=1.6,<2' 'mkdocstrings-python>=1.16'
	@touch $@

demo: setup ## Provision two practice hosts and run an all-reduce between them
	@$(BIN)/allready demo

plan: setup ## Show what provision would change
	@$(BIN)/allready plan $(CHOSEN)

provision: setup ## Make the machines ready
	@$(BIN)/allready provision $(CHOSEN)

check: setup ## Name what would break a job; changes nothing
	@$(BIN)/allready check $(CHOSEN)

bench: setup ## Run a verified all-reduce
	@$(BIN)/allready bench $(CHOSEN)

test: test-quick .venv/.torch ## Run the quick tests and then the others; those on the lab need root
	$(BIN)/pytest --timeout 1500 -n 3 --dist loadfile --no-loadscope-reorder -m '($(NOT_QUICK)) and not ($(APART))'

test-quick: setup ## Run the tests of the logic, in about a minute; needs no root and no torch
	$(BIN)/pytest -n auto --maxprocesses 4 -m 'not ($(NOT_QUICK) or $(APART))'

test-slow: .venv/.torch ## Run the longest tests: Podman, interruptions, unusual ways in
	$(BIN)/pytest --timeout 3600 -m slow

test-driver: setup ## Install real and stand-in driver packages on lab nodes (slow; needs root)
	$(BIN)/pytest -m driver

test-nccl: setup ## Run torch's NCCL backend on the lab, over a stand-in for CUDA (12 GB; needs root and g++)
	$(BIN)/pytest --timeout 1800 -m nccl

soak: .venv/.torch ## Run awkward programs under the watch for MINUTES=30, on Python 3.11 to 3.13
	$(BIN)/python -m tests.watch.soak --minutes $(MINUTES)

gpu-wheels: setup ## Collect in .wheels what test-gpu needs, for the Python FOR=3.12
	$(BIN)/python -m tests.gpu.wheels $(WHEELS) $(FOR)

test-gpu: ## Run allready on this machine's GPUs; needs .wheels, and a PYTHON with torch and pytest; PART=main picks one
	$(PYTHON) -u -m pytest -m gpu --confcutdir tests/gpu -p no:cacheprovider -sv --tb=short --durations 0 \
	  $(PART:%=tests/gpu/test_%.py)

benchmark: setup ## Time allready on the lab, into benchmark.log as it goes; ROWS=... picks some (needs root)
	bash -o pipefail -c '$(BIN)/python -u -m benchmarks $(ROWS) | tee -a benchmark.log'

docs: setup ## Write the generated pages of docs/, and the roles' argument specs, defaults and READMEs
	$(BIN)/python -m allready.report.manual

site: .venv/.site ## Build the manual as web pages, into dist/site
	rm -rf dist/manual && mkdir -p dist/manual
	tar -cf - *.md LICENSE docs examples/*.* $(LINKED) | tar -xf - -C dist/manual
	$(BIN)/mkdocs build --strict

lint: setup ## Run ruff, mypy and ansible-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" ansible-lint

collection: setup ## Build the archive for ansible-galaxy, into dist/
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	  cp -RL $(COLLECTION)/. LICENSE CHANGELOG.md "$$work" && \
	  sed '/^manifest:/d' $(COLLECTION)/galaxy.yml > "$$work/galaxy.yml" && \
	  $(BIN)/ansible-galaxy collection build --force --output-path "$$DIST" "$$work"

lock: setup ## Update requirements-dev.lock from pyproject.toml
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header \
	  --group dev pyproject.toml -o requirements-dev.lock
