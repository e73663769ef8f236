PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: install run test test-fast lint docs bench check-image check-installs browser

install: .venv/run.stamp

run: install
	$(BIN)/decoded serve

test: lint docs browser
	$(BIN)/pytest $(PARALLEL)

test-fast: lint
	$(BIN)/pytest $(PARALLEL) -q -m "not slow"

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: .venv/dev.stamp
	$(BIN)/python -m sphinx -W --keep-going -q -b html docs docs/_build

bench: .venv/dev.stamp browser
	$(BIN)/python -m benchmarks $(BENCH)

check-image: .venv/dev.stamp browser
	$(BIN)/python -m tests.release.check_image

check-installs: .venv/dev.stamp browser
	$(BIN)/python -m tests.release.check_installs $(or $(PYTHONS),$(PYTHON))

# The system's Chromium is used if there is one. Root on Debian installs it, and nginx for the
# proxy's test; others get Playwright's.
browser: .venv/dev.stamp
	@command -v chromium >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release \
	     && apt-get update && apt-get install -y chromium fonts-dejavu-core nginx-light; } \
	|| $(BIN)/playwright install chromium

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.stamp: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -r $< -e .
	touch $@
