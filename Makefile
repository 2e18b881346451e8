# Every target sets up what it needs. `make test TORCH=2.14.1` uses another PyTorch, in an environment of its own.

TORCH ?= 2.13.0
PYTHON ?= python3
TRACES ?= ../shared/traces
JOBS ?= $(shell nproc)

BUILD := build/torch-$(TORCH)
PYTHON_TAG := $(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
WHEEL := build/wheel-$(PYTHON_TAG)
VENV ?= $(if $(filter %wheel,$(MAKECMDGOALS)),$(WHEEL)/venv,$(if $(filter 2.13.0,$(TORCH)),.venv,.venv-$(TORCH)))
# PyTorch 2.15 needs Python 3.11.
RELEASES ?= 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 $(if $(filter cpython-310,$(PYTHON_TAG)),,2.15.0)
TESTED ?= $(filter-out 2.12.0 2.14.0,$(RELEASES))
SANITIZERS := address,undefined thread
SOURCES := $(shell find src include cmake -type f -not -name '*.pyc') CMakeLists.txt pyproject.toml keel/_boot/torch_keel.pth
CPP_FILES := $(shell find src include tests benchmarks examples fidelity -name '*.cpp' -o -name '*.h' -o -name '*.c')

MAKEFLAGS += --no-print-directory

USER_PATH := $(PATH)
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CMAKE_GENERATOR := Ninja

.PHONY: build demo test test-python test-all test-cpp test-allocators test-ecosystem test-pytorch test-ranks
.PRECIOUS: $(WHEEL)/pytorch/%
.PHONY: test-releases test-wheel test-ascend test-hollow cuda-tables cuda-allocations on-gpu
.PHONY: bench bench-memory bench-pinned bench-sanitizer bench-distributed bench-kernels bench-graphs bench-dry-run soak
.PHONY: bench-half bench-growth bench-commands
.PHONY: lint lint-python lint-cpp format wheel clean googletest native

build: $(VENV)/.installed

# Some Pythons bring a pip that is too old for -C.
$(VENV)/.cmake:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -c requirements-dev.txt 'pip>=23.1' cmake ninja
	touch $@

$(VENV)/.tools: $(VENV)/.cmake requirements-dev.txt
	$(VENV)/bin/python -m pip install torch==$(TORCH) -r requirements-dev.txt
	touch $@

$(VENV)/.installed: $(VENV)/.tools $(SOURCES)
	@echo "Building Keel against PyTorch $(TORCH). The first build takes a few minutes."
	$(VENV)/bin/python -m pip install -q --no-build-isolation --no-deps -C build-dir=$(BUILD) -e .
	touch $@

demo: build
	$(VENV)/bin/python examples/demo.py

# Installing PyTorch leaves a core idle, so the C++ tests are built beside it.
test:
	$(MAKE) -j2 $(VENV)/.tools $(SANITIZERS:%=build-cpp-%)
	$(MAKE) test-cpp test-python

test-python: build
	$(VENV)/bin/pytest -q -n $(JOBS) --dist worksteal

# The last patch of each supported release, in an environment of its own.
test-releases:
	for release in $(TESTED); do $(MAKE) test-python TORCH=$$release || failed="$$failed $$release"; done; \
	  test -z "$$failed" || { echo "The tests failed on PyTorch$$failed."; exit 1; }

# With every sample in PyTorch's databases of operators, modules and optimizers. `make test` runs a seeded part.
test-all: build
	$(VENV)/bin/pytest -q -n $(JOBS) --dist worksteal --every-sample

# Released libraries. They need PyTorch's CUDA build, which brings Triton.
test-ecosystem:
	$(MAKE) build TORCH=2.14.1
	.venv-2.14.1/bin/python -m pip install -q -r tests/ecosystem/requirements.txt
	.venv-2.14.1/bin/pytest -q -n $(JOBS) tests/ecosystem

# PyTorch's own tests. Wheels leave them out, and conda-forge's package has them.
PYTORCH_TESTS := build/pytorch-tests/info/test/test
PYTORCH_PACKAGE := pytorch-2.8.0-cpu_generic_py311_h63106fc_0
PYTORCH_FILES := test_accelerator.py test_cuda_multigpu.py test_cuda.py

$(PYTORCH_TESTS): | $(VENV)/.cmake
	mkdir -p build/pytorch-tests
	cd build/pytorch-tests && \
	  curl -fsSL -o package.zip https://conda.anaconda.org/conda-forge/linux-64/$(PYTORCH_PACKAGE).conda && \
	  echo "7fbfc7db0906848bb82e595068926a635a90bf2f123a9a2a22a86cfa98f7935b  package.zip" | sha256sum -c && \
	  cmake -E tar xf package.zip info-$(PYTORCH_PACKAGE).tar.zst && \
	  cmake -E tar xf info-$(PYTORCH_PACKAGE).tar.zst $(PYTORCH_FILES:%=info/test/test/%)

# FLAGS are for `keel run`, and ARGS for pytest. Some of the tests depend on their order.
test-pytorch: build $(PYTORCH_TESTS)
	cd $(PYTORCH_TESTS) && for file in $(PYTORCH_FILES); do \
	  PYTHONPATH=$(CURDIR):$(CURDIR)/tests/pytorch keel run --gpu a100 --devices 2 --memory 6GB $(FLAGS) \
	    -m pytest -q -c /dev/null --rootdir . -p known_failures --tb=short $(ARGS) $$file || status=1; \
	done; exit $${status:-0}

# torch_npu's own tests. UPSTREAM is a checkout of Ascend/pytorch. Each file needs a process of its own.
test-ascend: build
	$(if $(UPSTREAM),,$(error name a checkout of Ascend/pytorch with UPSTREAM=folder))
	cd $(UPSTREAM)/test && for file in $$(cat $(CURDIR)/tests/ascend/files.txt); do \
	  PYTHONPATH=$(CURDIR)/tests/ascend keel run --npu --devices 2 \
	    -m pytest -q -c /dev/null --rootdir . -p upstream -p no:cacheprovider --tb=short $(ARGS) $$file || status=1; \
	done; exit $${status:-0}

# Over a thousand generated programs of several ranks, and their mutants, against a model.
test-ranks: build
	PROGRAMS=334 KEEL_DEVICES=4 $(VENV)/bin/pytest -qs --noconftest --keel-gpu h100 tests/python/ranks/generated_cases.py

# These two ask PyTorch's own CUDA code, over libraries that do nothing.
test-hollow:
	$(MAKE) build TORCH=2.14.1
	.venv-2.14.1/bin/python -m fidelity.hollow h100 -m pytest -q --noconftest tests/python/gpu/*rule_cases.py

cuda-tables:
	$(MAKE) build TORCH=2.14.1
	.venv-2.14.1/bin/python -m fidelity.hollow.tables

# CUDA_PYTHON has the CUDA build of PyTorch 2.13.
cuda-allocations:
	PYTORCH_NO_CUDA_MEMORY_CACHING=0 $(CUDA_PYTHON) -m fidelity.hollow a100 fidelity/probes/allocations.py \
	  > build/allocations.txt && mv build/allocations.txt tests/python/gpu/

# Records what this machine's GPU does, with the user's own PyTorch. It builds and installs nothing of Keel's.
on-gpu: FIDELITY = PATH="$(USER_PATH)" $(PYTHON) -m fidelity
on-gpu:
	$(if $(shell $(FIDELITY) why-no-gpu),$(error $(shell $(FIDELITY) why-no-gpu)))
	@$(FIDELITY) record $(ARGS)

docs/waiting-operators.md: build
	PYTHONPATH=tests/python:fidelity/probes $(VENV)/bin/python tests/python/databases/waiting_table.py $@

docs/missing-operators.md: build
	KEEL_GPU=h100 $(VENV)/bin/python tests/python/gpu/missing_table.py $@

# The layers that do not know PyTorch, under ASan with UBSan and under TSan.
test-cpp: $(SANITIZERS:%=test-cpp-%)

build-cpp-%: $(VENV)/.cmake googletest
	cmake -S . -B build/test-cpp-$* -DKEEL_TORCH=OFF -DKEEL_TESTS=ON -DKEEL_SANITIZERS=$* -DCMAKE_CXX_FLAGS="-O1 -g1"
	cmake --build build/test-cpp-$*

test-cpp-%: build-cpp-%
	ctest --test-dir build/$@ --output-on-failure -j $(JOBS)

# Ten million random operations on every allocator policy, against a model.
test-allocators: native
	KEEL_TEST_OPERATIONS=10000000 ctest --test-dir build/native --output-on-failure -j $(JOBS) -R KeepsItsPromises

# CMake downloads GoogleTest where it is not installed. A machine with apt may have no other way to get it.
googletest:
	@if [ ! -e /usr/include/gtest/gtest.h -o ! -e /usr/include/benchmark/benchmark.h ] && [ "$$(id -u)" = 0 ] && \
	  command -v apt-get >/dev/null; then apt-get update -qq && apt-get install -y -qq libgtest-dev libbenchmark-dev; fi

native: $(VENV)/.cmake googletest
	cmake -S . -B build/native -DKEEL_TORCH=OFF -DKEEL_TESTS=ON -DCMAKE_BUILD_TYPE=Release
	cmake --build build/native

bench: build
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/speed.py $(ARGS)
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/huge_pages.py
	$(VENV)/bin/python benchmarks/footprint.py

# TRACES is a folder of memory snapshots.
bench-memory: build native
	build/native/benchmarks/keel_allocator_benchmark --benchmark_repetitions=7 \
	  --benchmark_enable_random_interleaving --benchmark_report_aggregates_only | grep median
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/memory.py $(TRACES)

bench-sanitizer: build
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/sanitizer.py

bench-distributed: build
	for ranks in 2 4 8; do \
	  OMP_NUM_THREADS=1 torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node $$ranks benchmarks/collectives.py || exit; \
	done

bench-kernels: build
	cmake --build $(BUILD) --target keel_bridge_benchmark
	$(BUILD)/benchmarks/keel_bridge_benchmark
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/kernel_library.py

bench-graphs: build
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/graphs.py

bench-half: build
	PYTHONPATH=examples keel run --gpu h100 benchmarks/half.py

bench-growth: build
	KEEL_SANITIZE=1 $(VENV)/bin/python benchmarks/growth.py

# KORNIA is a checkout of kornia/kornia.
bench-commands: build
	$(if $(KORNIA),$(VENV)/bin/python -m pip install -q kornia_rs)
	$(VENV)/bin/python benchmarks/commands.py $(if $(KORNIA),--kornia $(KORNIA))

bench-dry-run: build
	$(VENV)/bin/python benchmarks/dry_run.py

# Twenty minutes, unless ARGS="--minutes N".
soak: build
	PYTHONPATH=examples KEEL_SANITIZE=1 $(VENV)/bin/python benchmarks/soak.py $(ARGS)

bench-pinned: build
	PYTHONPATH=examples $(VENV)/bin/python benchmarks/pinned.py

lint: build googletest
	$(MAKE) -j2 --output-sync lint-python lint-cpp

lint-python: build
	ruff check .
	ruff format --check .
	mypy

lint-cpp: build googletest
	@clang-format --dry-run --Werror $(CPP_FILES)
	cmake -S . -B build/lint -DKEEL_TESTS=ON -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
	run-clang-tidy.py -quiet -j $(JOBS) -p build/lint '^(?!.*/_deps/)'
	cmake -S tests/standins -B build/lint-standins -DKeel_DIR="$$(keel info --cmake-dir)"
	run-clang-tidy.py -quiet -j $(JOBS) -p build/lint-standins

format: $(VENV)/.tools
	@clang-format -i $(CPP_FILES)
	ruff check --select I --fix .
	ruff format .

# Only PyTorch's own files, for its headers and libraries.
$(WHEEL)/pytorch/%: | $(VENV)/.wheel-tools
	$(VENV)/bin/python -m pip install -q --no-deps --no-compile --target $@.part torch==$*
	rm -f $@.part/torch/lib/*cuda*
	mv $@.part $@

$(VENV)/.wheel-tools: $(VENV)/.cmake
	$(VENV)/bin/python -m pip install -c requirements-dev.txt auditwheel patchelf scikit-build-core
	touch $@

extension-%: | $(WHEEL)/pytorch/%
	cmake -S . -B $(WHEEL)/$* -DCMAKE_BUILD_TYPE=Release -DKEEL_PYTORCH=$(CURDIR)/$(WHEEL)/pytorch/$*/torch \
	  -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
	cmake --build $(WHEEL)/$* --target _C keel_kernels_aten
	cmake --install $(WHEEL)/$* --component extension --prefix $(WHEEL)/stage

# For one Python, with an extension for each of RELEASES. It gets the oldest manylinux tag that this system allows.
wheel: FIRST = $(firstword $(RELEASES))
wheel: OTHERS = $(filter-out $(FIRST),$(RELEASES))
wheel: $(VENV)/.wheel-tools
	rm -rf $(WHEEL)/stage $(WHEEL)/plain
	$(MAKE) VENV=$(VENV) $(WHEEL)/pytorch/$(FIRST) $(OTHERS:%=extension-%)
	$(VENV)/bin/python -m pip wheel -q --no-build-isolation --no-deps -w $(WHEEL)/plain -C build-dir=$(WHEEL)/first-$(FIRST) \
	  -C cmake.define.KEEL_PYTORCH=$(CURDIR)/$(WHEEL)/pytorch/$(FIRST)/torch -C cmake.define.KEEL_OTHER_EXTENSIONS=$(CURDIR)/$(WHEEL)/stage .
	auditwheel repair --exclude 'libtorch*' --exclude 'libc10*' -w dist $(WHEEL)/plain/*.whl

# Installs the wheel beside the oldest and the newest PyTorch, with no compiler, and runs the README's examples.
test-wheel: $(VENV)/.cmake
	$(VENV)/bin/python -m pip install -q pytest
	RELEASES="$(sort $(firstword $(TESTED)) $(lastword $(TESTED)))" $(VENV)/bin/pytest -qs tests/wheel

clean:
	rm -rf build dist .venv .venv-*
