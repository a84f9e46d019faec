# The short way in. CMake does the building; deps/ fetches and caches what comes from outside.

PYTHON ?= python3
export ISOLET_PYTHON := $(PYTHON)
BIN := build/venv/bin
JOBS := $(shell nproc)
# WASMTIME=stock builds without our patches. The choice lasts until WASMTIME=patched or `make clean`.
WASMTIME ?= $(if $(wildcard build/wasmtime.stock),stock,patched)
CONFIGURE := cmake -G Ninja -S . --log-level=WARNING -DISOLET_TESTS=ON -DISOLET_TEST_HOME=$(CURDIR)/build/lib/isolet \
	-DISOLET_WASMTIME=$(WASMTIME)

.PHONY: all c demo test test-quick test-c test-threads test-python test-process test-integrations fuzz soak conformance profile lint format bench dev wheel clean
.PHONY: science science-wheel test-science test-upgrade conformance-python conformance-science
.PHONY: analysis analysis-wheel test-analysis test-analysis-if-cached conformance-analysis
.PHONY: node-tools npm-package test-posix test-arm64 test-sdks test-spec test-engine fuzz-engine runner-patched runner-stock

all: build/build.ninja
	@ninja -C build

c: build/build.ninja
	@ninja -C build c

# The image with NumPy and pandas.
science: all
	@ninja -C build science

science-wheel: science
	cmake/make-image-wheel science build/science $(DIST)

# The image that also has matplotlib, SciPy, scikit-learn, statsmodels and the packages for file formats.
analysis: all
	@deps/system analysis
	@ninja -C build analysis

analysis-wheel: analysis
	cmake/make-image-wheel analysis build/analysis $(DIST)

demo: all
	$(BIN)/python examples/agent.py

# The two modes of isolation are tested side by side, so each part's output comes when it ends.
ifeq ($(OS),posix)
test: test-posix
else
test: test-c test-threads science dev
	@$(MAKE) --jobs=2 --output-sync=target test-process test-python test-integrations test-science test-sdks
	@$(MAKE) test-analysis-if-cached
endif

# The library with the portable back end, and for arm64 under QEMU. ARGS are for pytest.
test-posix test-arm64: test-%: all dev
	tests/ports/run $* $(ARGS)

# For use between commits: a broad slice of the SDK, the guest, the command and the service, without sanitizers.
QUICK = test_run.py test_tools.py test_values.py test_sessions.py test_pause.py test_async.py early/test_rounds.py \
	saved/test_format.py guest/test_programs.py programs/test_commands.py cli/test_run.py service/test_run.py \
	service/test_tools.py service/test_sessions.py
test-quick: all dev
	$(BIN)/python -m pytest -q $(addprefix tests/python/,$(QUICK))

test-c: all build/asan/build.ninja
	ninja -C build/asan tests
	ctest --test-dir build/asan --output-on-failure --no-tests=error --parallel $(JOBS)

test-threads: all build/tsan/build.ninja
	ninja -C build/tsan test_threads
	ctest --test-dir build/tsan --output-on-failure --no-tests=error --tests-regex test_threads

CORE := --ignore tests/python/integrations --ignore tests/python/science --ignore tests/python/analysis
test-python: all dev
	ISOLET_ISOLATION=thread $(BIN)/python -m pytest $(CORE)

# The same tests, and those of the frameworks and the science image, with every guest in a worker process.
# The tests of the wheel try both modes themselves.
test-process: science dev
	ISOLET_ISOLATION=process $(BIN)/python -m pytest $(CORE)
	ISOLET_ISOLATION=process $(BIN)/python -m pytest tests/python/science
	ISOLET_ISOLATION=process $(BIN)/python -m pytest tests/python/integrations --ignore tests/python/integrations/test_packaging.py

test-science: science dev
	$(BIN)/python -m pytest tests/python/science

test-analysis: analysis science dev
	$(BIN)/python -m pytest tests/python/analysis

test-analysis-if-cached:
	@if deps/get --cached analysis-modules analysis-site analysis-wheels; then $(MAKE) test-analysis; else \
	echo "isolet: the analysis image was not tested, since its packages are not built; run make test-analysis"; fi

test-sdks: all dev
	$(BIN)/python -m pytest tests/sdks

# In a process of their own, since the libraries leave threads and signal handlers behind.
test-integrations: science dev
	$(BIN)/python -m pytest tests/python/integrations

# Builds the release, has it save sessions, and opens them in this tree. ARGS are for pytest.
RELEASE := 40e5a2d
test-upgrade: science dev
	folder=$$(tests/upgrade/build-release $(RELEASE)) && ISOLET_RELEASE=$$folder $(BIN)/python -m pytest tests/upgrade $(ARGS)

# FUZZ is the seconds for each target, and then the names of some, or none for all.
FUZZ ?= 120
fuzz: all build/fuzz/build.ninja
	ninja -C build/fuzz fuzzers
	tests/fuzz/run $(FUZZ)

# The WebAssembly spec tests, in each configuration of Wasmtime.
test-spec: runner-patched dev
	$(BIN)/python -m pytest tests/engine/test_spec.py

# These two build Wasmtime both with the patches and without. FUZZ is the seconds, and then a first seed if any.
test-engine: runner-patched runner-stock dev
	$(BIN)/python -m pytest tests/engine

fuzz-engine: runner-patched runner-stock $(BIN)/python
	PYTHONPATH=tests $(BIN)/python -m engine.fuzz $(FUZZ)

runner-patched runner-stock: runner-%: | $(BIN)/python
	$(CONFIGURE) -B build/engine/$* -DISOLET_WASMTIME=$*
	ninja -C build/engine/$* engine-runner

soak: all dev
	PYTHONPATH=tests/python $(BIN)/python -m service.soak $(SOAK)

# ARGS may name modules, an --image or a number of --jobs.
conformance: conformance-python $(if $(ARGS),,conformance-science)

conformance-python: all
	$(BIN)/python -m tests.conformance $(ARGS)

# For example: make conformance-science SCIENCE="numpy/linalg pandas/tests/reshape --resume"
conformance-science: all
	$(BIN)/python -m tests.conformance.packages science $(SCIENCE)

# For example: make conformance-analysis ANALYSIS="scipy/stats sklearn/tree --sample 10"
conformance-analysis: all
	$(BIN)/python -m tests.conformance.packages analysis $(ANALYSIS)

profile: all
	guest/profile/make-profile
	ninja -C build count-branches
	guest/profile/make-branches

lint: build/build.ninja dev
	.ci/lint

format: dev
	git ls-files '*.[ch]' | xargs $(BIN)/clang-format -i
	$(BIN)/ruff format
	gofmt -w sdk/go
	git ls-files '*.ts' '*.js' '*.css' '*.html' | xargs node_modules/.bin/prettier --log-level warn --write

node-tools:
	@tools=$$(deps/get typescript) && ln -sfn $$tools/node_modules node_modules

dev: $(BIN)/python node-tools
	@deps/system test service
	@deps/venv dev build/venv >/dev/null
	@deps/venv service build/venv >/dev/null
	@deps/venv science build/venv >/dev/null
	@deps/venv integrations build/venv >/dev/null
	@printf '#!$(CURDIR)/$(BIN)/python\nfrom isolet._mcp.command import main\nmain()\n' | install /dev/stdin $(BIN)/isolet-mcp

DIST ?= dist
# ARCH=aarch64 cross-builds it.
wheel: $(if $(ARCH),all)
	WASMTIME=$(WASMTIME) cmake/make-wheel $(DIST) $(ARCH)

# The TypeScript SDK as a package, which needs nothing else built.
npm-package: node-tools
	mkdir -p $(DIST) && npm pack --silent --pack-destination $(DIST) ./sdk/typescript

clean:
	rm -rf build dist sdk/typescript/dist node_modules

$(BIN)/python:
	@deps/system build checkout
	$(PYTHON) -m venv --without-pip build/venv
	@echo $(CURDIR)/build/python >"$$(echo build/venv/lib/python*/site-packages)/isolet.pth"

build/wasmtime.patched build/wasmtime.stock: | $(BIN)/python
	@rm -f build/wasmtime.* && touch $@

build/build.ninja build/asan/build.ninja build/tsan/build.ninja build/fuzz/build.ninja: build/wasmtime.$(WASMTIME)

build/build.ninja: | $(BIN)/python
	$(CONFIGURE) -B build -DISOLET_PYTHON=$(CURDIR)/$(BIN)/python

build/asan/build.ninja: | build/build.ninja
	$(CONFIGURE) -B build/asan -DISOLET_SANITIZE=address,undefined

# For example: make bench BENCH="fresh sessions --beside monty"
BENCH_PYTHON ?= $(PYTHON)
bench: science
	@deps/system bench service
	@venv=$$(ISOLET_PYTHON=$(BENCH_PYTHON) deps/venv bench) && PYTHONPATH=build/python $$venv/bin/python -m bench $(BENCH)

build/tsan/build.ninja: | build/build.ninja
	$(CONFIGURE) -B build/tsan -DISOLET_SANITIZE=thread

build/fuzz/build.ninja: | build/build.ninja
	@deps/system fuzz
	$(CONFIGURE) -B build/fuzz -DCMAKE_C_COMPILER=clang -DISOLET_SANITIZE=address,undefined,fuzzer-no-link
