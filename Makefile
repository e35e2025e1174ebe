PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# spark-submit finds both Spark and Python on PATH, unless these point at another installation.
RUN := env -u SPARK_HOME -u PYSPARK_DRIVER_PYTHON PATH="$(BIN):$(abspath build/seaweedfs/bin):$$PATH" \
	PYSPARK_PYTHON="$(BIN)/python" SPARK_LOCAL_IP=127.0.0.1
# These two force OpenBLAS onto other kernels than the processor's own.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN)

# Two test processes share the cores, so idle threads must sleep rather than spin.
SHARED := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4

INSTALLED := $(VENV)/.installed
COMPAT_VENV ?= .venv-compat
COMPAT_JAVA_HOME ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk-*))
COMPAT_TESTS ?= tests/spark tests/sql/test_on_spark.py tests/store tests/workflows tests/test_cli.py tests/test_locations.py
DIST ?= dist
WEED := build/seaweedfs/bin/weed
CONDA ?= micromamba
CONDA_CREATE = $(CONDA) create --yes --quiet --override-channels --channel conda-forge --prefix
DEMO_TABLE := build/demo/breast-cancer.parquet

.PHONY: reference install test test-slow test-operations test-cluster test-compat dist lint demo guides bench bench-quality bench-defaults bench-explanations bench-supervision reproduce java
.DELETE_ON_ERROR:

install: $(INSTALLED) java

test: install
	@$(RUN) $(SHARED) python -m pytest -n 2 --dist loadgroup

test-slow: install
	@$(RUN) $(SHARED) python -m pytest -n 2 --dist loadfile -m "slow and not operations"

test-operations: install
	@$(RUN) python -m pytest -m operations

test-cluster: install $(WEED)
	@$(RUN) python -m pytest -m cluster tests/cluster

test-compat: $(COMPAT_VENV)/.compat
	@test -x "$(COMPAT_JAVA_HOME)/bin/java" || { \
		echo "Spark 3.5 needs Java 17: apt install openjdk-17-jre-headless, or set COMPAT_JAVA_HOME."; \
		exit 1; } >&2
	@$(subst $(BIN),$(abspath $(COMPAT_VENV))/bin,$(RUN)) \
		JAVA_HOME="$(COMPAT_JAVA_HOME)" python -m pytest -n 2 --dist loadfile \
		-m "compat or not (slow or operations or cluster)" $(COMPAT_TESTS)

# A wheel is a zip, but --py-files goes by the name.
dist: $(INSTALLED)
	@rm -rf build/lib "$(DIST)"/nmfspark-*.whl
	@"$(BIN)/python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$(DIST)" .
	@cp "$(DIST)"/nmfspark-*.whl "$(DIST)/nmfspark.zip"
	@ls "$(DIST)"/nmfspark*

lint: $(INSTALLED)
	@$(RUN) ruff check .
	@$(RUN) ruff format --check .
	@$(RUN) mypy
	@$(RUN) lint-imports

demo: install $(DEMO_TABLE)
	@echo spark-submit jobs/train.py --config conf/demo.yaml
	@$(RUN) spark-submit jobs/train.py --config conf/demo.yaml

guides: install
	@$(RUN) python -m docs.examples $(PAGES)

bench: install $(WEED)
	@$(BENCH) python -m benchmarks.speed $(if $(FULL),all)

bench-quality: install $(VENV)/.torch
	@$(BENCH) python -m benchmarks.quality

bench-defaults: install $(VENV)/.implicit
	@$(BENCH) python -m benchmarks.defaults
	@$(BENCH) python -m benchmarks.recommending

bench-explanations: install
	@$(BENCH) python -m benchmarks.explanations
	@$(BENCH) python -m benchmarks.drift

bench-supervision: install
	@$(BENCH) python -m benchmarks.supervision

reproduce: install
	@$(BENCH) python -m benchmarks.reproduce $(if $(FULL),--full) \
		$(if $(MOVIELENS),--movielens "$(MOVIELENS)")

reference: $(INSTALLED)
	@$(RUN) python -m docs.reference

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 \
		| grep -Eq 'version "(2[5-9]|[3-9][0-9])' || { \
		echo "This checkout needs Java 25 or later, in JAVA_HOME or else on PATH. Install it with"; \
		echo "'apt install openjdk-25-jre-headless' or 'brew install openjdk@25'."; exit 1; } >&2

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
		echo "This checkout needs Python 3.15 or later, and '$(PYTHON)' is older or missing."; \
		echo "Install it, and name it: make $(MAKECMDGOALS) PYTHON=python3.15"; exit 1; } >&2
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --editable ".[spark,dev,umap]"
	@touch $@

# Spark 3.5 and the libraries of its time need an older Python, and Java 17.
$(COMPAT_VENV)/.compat: pyproject.toml
	$(CONDA_CREATE) "$(abspath $(COMPAT_VENV))" python=3.11 pip
	"$(COMPAT_VENV)/bin/python" -m pip install --quiet --editable ".[compat]"
	@touch $@

$(VENV)/.torch $(VENV)/.implicit: $(VENV)/.%: $(INSTALLED)
	"$(BIN)/python" -m pip install --quiet --editable ".[spark,dev,$*]"
	@touch $@

# The S3 server for the cluster's tests and benchmarks
$(WEED):
	$(CONDA_CREATE) "$(abspath build/seaweedfs)" seaweedfs=4.18

$(DEMO_TABLE): jobs/demo_data.py | $(INSTALLED)
	@$(RUN) python jobs/demo_data.py $@
