PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
PROGRAMS := chromium nginx topcat Xvfb xdotool fitsverify
PACKAGES := chromium fonts-dejavu-core nginx-light topcat xvfb xdotool fitsverify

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

# Root on Debian installs the programs that the tests drive. Others get Playwright's Chromium if
# they have none, and the tests that need another missing program are skipped.
browser: .venv/dev.stamp
	@missing=$$(for name in $(PROGRAMS); do command -v $$name >/dev/null || echo $$name; done); \
	if [ -n "$$missing" ] && [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then \
	  apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y $(PACKAGES); \
	elif ! command -v chromium >/dev/null; then $(BIN)/playwright install chromium; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.stamp: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -r $< -e .
	touch $@
