JOBS ?= $(shell nproc)
PYTHON ?= python3
CMAKE_FLAGS ?=
SUITE ?= eight
FUZZERS ?= npz import
FUZZ_SECONDS ?= 600
SOURCES = $(shell find . -path ./build -prune -o \( -name '*.cc' -o -name '*.c' -o -name '*.h' \) -print)

SYSROOT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hone-sysroot-arm64
CONFIGURE = $(if $(shell command -v ninja),-G Ninja) \
  $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache) $(CMAKE_FLAGS)
FUZZ_FLAGS = -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -Wno-deprecated-declarations \
  -Wno-deprecated-builtins

.PHONY: build setup demo test worker-arm64 test-arm64 bundle fuzz lint format \
  bench bench-int8 bench-arm bench-tvm bench-models bench-conformance bench-graphs operator-table bench-farm \
  bench-search clean

build: build/CMakeCache.txt
	cmake --build build --parallel $(JOBS) --target hone hone-worker make-resnet

build/CMakeCache.txt:
	cmake -S . -B build $(CONFIGURE)

setup:
	scripts/install-packages build

demo: setup
	$(MAKE) build
	mkdir -p build/demo
	cd build/demo && export PATH="$$PWD/../bin:$$PATH" && set -x && \
	  make-resnet 18 resnet18.onnx && \
	  hone tune resnet18.onnx --time-budget 30s && \
	  hone compile resnet18.onnx --output resnet18.so && \
	  hone run resnet18.so --fill-mode random --print-time --repeat 100 --check resnet18.onnx

test:
	scripts/install-packages build test
	$(MAKE) build/CMakeCache.txt
	cmake --build build --parallel $(JOBS)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure

worker-arm64:
	scripts/install-packages build arm64
	deploy/make-sysroot $(SYSROOT)
	cmake -S . -B build/arm64 --toolchain $(CURDIR)/deploy/aarch64.cmake -DCMAKE_SYSROOT=$(SYSROOT) \
	  -DHONE_WORKER_ONLY=ON $(CONFIGURE)
	cmake --build build/arm64 --parallel $(JOBS) --target hone-worker

test-arm64: worker-arm64
	scripts/install-packages test
	$(MAKE) build/CMakeCache.txt
	cmake --build build --parallel $(JOBS)
	HONE_ARM64_SYSROOT=$(SYSROOT) ctest --test-dir build --output-on-failure -R Arm64Worker

bundle:
	scripts/install-packages build bundle
	$(MAKE) build
	cmake --build build --parallel $(JOBS) --target hone-tests hone-conformance
	deploy/make-bundle build/bin build/hone-bundle.tar.xz

fuzz:
	scripts/install-packages build fuzz
	cmake -S . -B build/fuzz -DHONE_FUZZ=ON -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_CXX_FLAGS="$(FUZZ_FLAGS)" $(CONFIGURE)
	cmake --build build/fuzz --parallel $(JOBS) --target $(FUZZERS:%=fuzz-%)
	for name in $(FUZZERS); do scripts/fuzz $$name $(FUZZ_SECONDS) || exit; done

lint:
	scripts/install-packages build test lint
	$(MAKE) build/CMakeCache.txt build/lint-venv/ready
	cmake --build build --parallel $(JOBS) --target hone_rpc
	@clang-format-22 --dry-run --Werror $(SOURCES)
	@printf '%s\n' $(filter-out %.h,$(SOURCES)) | xargs -P $(JOBS) -n 1 scripts/tidy
	build/lint-venv/bin/ruff check
	build/lint-venv/bin/ruff format --check
	build/lint-venv/bin/mypy

format: build/lint-venv/ready
	@clang-format-22 -i $(SOURCES)
	build/lint-venv/bin/ruff format

operator-table: build/CMakeCache.txt
	cmake --build build --parallel $(JOBS) --target hone-conformance
	sed -i '/^| Operators | Limits |$$/,$$d' docs/operators.md
	build/bin/hone-conformance --operators >> docs/operators.md

bench:
	scripts/install-packages build python
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/export_models.py --suite $(SUITE) --folder build/$(SUITE)
	build/bench-venv/bin/python bench/compare.py --bin build/bin --folder build/$(SUITE) $(BENCH_FLAGS)

bench-int8:
	scripts/install-packages build python
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/export_models.py --suite $(SUITE) --folder build/$(SUITE)
	build/bench-venv/bin/python bench/int8.py --bin build/bin --folder build/$(SUITE) $(BENCH_FLAGS)

bench-arm:
	scripts/install-packages build python mca
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/arm_loops.py --bin build/bin

bench-tvm:
	scripts/install-packages build python
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/export_models.py --models resnet18 --folder build/eight
	build/bench-venv/bin/python bench/tuning_time.py build/eight/resnet18.onnx --bin build/bin \
	  --minutes 30 $(BENCH_FLAGS)

bench-models:
	scripts/install-packages build python
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/export_zoo.py --folder build/zoo
	build/bench-venv/bin/python bench/compare.py --bin build/bin --peers onnxruntime --seconds 10 \
	  --folder $(wildcard ../shared/models) build/zoo $(BENCH_FLAGS)

bench-conformance:
	scripts/install-packages build test python
	$(MAKE) build/CMakeCache.txt build/bench-venv/ready
	cmake --build build --parallel $(JOBS) --target hone-conformance
	rm -rf build/onnx-cases
	build/bench-venv/bin/python bench/onnx_cases.py --folder build/onnx-cases
	build/bin/hone-conformance build/onnx-cases

bench-graphs:
	scripts/install-packages build python
	$(MAKE) build build/bench-venv/ready
	build/bench-venv/bin/python bench/large_graphs.py --bin build/bin

bench-farm: setup
	$(MAKE) build
	cmake --build build --parallel $(JOBS) --target farm-bench
	build/bin/farm-bench kills 200
	build/bin/farm-bench load 200
	build/bin/farm-bench load 1000
	build/bin/farm-bench queries 1000000
	build/bin/farm-bench growth 10000

bench-search: setup
	$(MAKE) build/CMakeCache.txt
	cmake --build build --parallel $(JOBS) --target replay-bench
	build/bin/replay-bench record build/spaces
	build/bin/replay-bench replay build/spaces

build/%-venv/ready: scripts/requirements-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --requirement $<
	touch $@

clean:
	rm -rf build
