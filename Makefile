PYTHON ?= python3
VENV ?= .venv
# Test processes. Each starts a Spark of its own.
JOBS ?= 2
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Python compiles a module at its first import, so installs need not compile them all. Without
# the cache, each of the many processes that tests start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := $(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile --no-loadscope-reorder
# pyproject.toml says what each mark means.
EVERYDAY := (smoke or not spark) and not (cluster or browser or slow)

CLASSES := build/.classes
OLD := build/spark-3.5
NEW := build/spark-4.1
AIRFLOW := build/airflow
JARS := build/jars
AXE := build/axe-core.jar
UV := $(BIN)/uv --quiet
TEST_TOOLS := pytest hypothesis
NEW_VENV = $(UV) venv --clear --python $(BIN)/python $(@D)
# An editable install would also replace the compiled kernel, under tests that are running.
LINK_SOURCE = echo "$(CURDIR)/lib" >"$$(echo $(@D)/lib/*/site-packages)/logsieve.pth"
NEEDS_MAVEN := command -v mvn >/dev/null || { echo "These tests need Maven: apt-get install maven"; exit 1; }
PORTABLE := tests/jobs/test_portable.py \
	tests/jobs/screen/test_advice.py::test_which_expressions_read_their_own_label \
	tests/jobs/transform/test_stored.py::test_format_1_still_gives_the_columns_that_it_gave \
	tests/jobs/transform/test_levels.py::test_large_vocabularies_stay_out_of_the_recipe
# The other smoke tests of jobs, and MLflow: with these, every dependency is used.
ON_THE_LOWEST := $(PORTABLE) \
	tests/cli/test_cli.py::test_the_demo_finds_the_planted_truth \
	tests/computed/test_joins.py::test_a_screen_reports_the_match_rate_and_the_risk_of_a_leak \
	tests/jobs/test_deciding.py::test_mlflow_gets_the_run_and_a_model_that_it_loads
# They share the cores, the longest first.
SINGLE_PROCESSES := warehouse-3.5 warehouse-4.1 compat-3.5 compat-connect
BENCHMARKS ?= screen
ALL_BENCHMARKS := screen flags spark_peers scale sizing start models pairs sparse decisions selection \
	ablate discover diagnose history transforms serving nightly alerts report

.PHONY: demo test test-all test-rest test-tools test-warehouse compat $(SINGLE_PROCESSES) lint java \
	bench bench-all bench-warehouse

demo: java
	$(BIN)/logsieve demo

test: java
	$(PYTEST) -m "$(EVERYDAY)"

test-all: test test-rest
	$(MAKE) --jobs=$(JOBS) $(SINGLE_PROCESSES)

test-rest: java $(CLASSES) $(AXE)
	$(PYTEST) -m "not ($(EVERYDAY))"

# All that `test-all` installs. `make --jobs=2 lint test-tools` does that on the core that mypy leaves idle.
test-tools: $(CLASSES) $(AXE) $(OLD)/.installed $(NEW)/.installed $(AIRFLOW)/.installed $(JARS)/.installed

compat: java
	$(MAKE) --jobs=$(JOBS) compat-3.5 compat-connect

compat-connect: $(INSTALLED)
	LOGSIEVE_TEST_CONNECT=1 $(BIN)/pytest --quiet $(PORTABLE)

compat-3.5: $(OLD)/.installed
	$(OLD)/bin/pytest --quiet $(ON_THE_LOWEST)

test-warehouse: java
	$(MAKE) --jobs=$(JOBS) warehouse-3.5 warehouse-4.1

warehouse-3.5: $(OLD)/.installed $(AIRFLOW)/.installed $(JARS)/.installed
	$(OLD)/bin/pytest tests/warehouse -m "spark_3 or not spark_4"

warehouse-4.1: $(NEW)/.installed $(JARS)/.installed
	$(NEW)/bin/pytest tests/warehouse -m spark_4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/lint-imports import-circles.toml

bench: java
	$(BIN)/pip install --quiet --editable '.[bench]'
	@missed=; for name in $(BENCHMARKS); do $(BIN)/python -m tests.bench.$$name || missed="$$missed $$name"; done; \
	test -z "$$missed" || { echo "Missed a target:$$missed"; exit 1; }

bench-all:
	$(MAKE) --keep-going bench bench-warehouse BENCHMARKS="$(ALL_BENCHMARKS)"

bench-warehouse: java $(OLD)/.installed $(JARS)/.installed
	$(OLD)/bin/python -m tests.bench.warehouse

java: $(INSTALLED)
	@$(BIN)/python -m logsieve.session

$(INSTALLED): pyproject.toml setup.py lib/logsieve/kernels/compiled_loops.pyx
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "logsieve needs Python 3.10 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@

$(CLASSES): $(INSTALLED) tests/jvm.py | java
	$(BIN)/python -m tests.jvm
	touch $@

# The lowest versions that pyproject.toml allows and that have a wheel for this Python.
$(OLD)/.installed: pyproject.toml | $(INSTALLED)
	$(NEW_VENV)
	$(UV) pip compile --python $(@D) --resolution lowest-direct --only-binary :all: --no-binary pyspark \
		--extra mlflow --output-file $(@D)/lowest.txt $<
	$(UV) pip install --python $(@D) --requirement $(@D)/lowest.txt $(TEST_TOOLS) setuptools 'moto[s3]' flask flask-cors
	$(LINK_SOURCE)
	touch $@

# The newest Spark that both Delta and Iceberg support.
$(NEW)/.installed: pyproject.toml | $(INSTALLED)
	$(NEW_VENV)
	$(UV) pip install --python $(@D) --requirement $< 'pyspark==4.1.*' $(TEST_TOOLS)
	$(LINK_SOURCE)
	touch $@

$(AIRFLOW)/.installed: | $(INSTALLED)
	$(NEW_VENV)
	$(UV) pip install --python $(@D) 'apache-airflow==3.*'
	touch $@

# The makers of axe-core publish its script in this jar.
$(AXE):
	@$(NEEDS_MAVEN)
	mvn --batch-mode --quiet dependency:copy -Dartifact=com.deque.html.axe-core:selenium:4.10.2 -DoutputDirectory=build
	mv build/selenium-4.10.2.jar $@

$(JARS)/.installed: tests/warehouse/pom.xml
	@$(NEEDS_MAVEN)
	rm -rf $(JARS)
	mvn --batch-mode --quiet --file $< -Djars=$(abspath $(JARS))
	touch $@
