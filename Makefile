# `make help` lists the targets. Each sets up what it needs.

TORCH ?= 2.13.0
PYTHON ?= python3
TRACES ?= ../shared/traces
TIMES ?= ../shared/timing
JOBS ?= $(shell nproc)

BUILD := build/torch-$(TORCH)
PYTHON_TAG := $(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
WHEEL := build/wheel-$(PYTHON_TAG)
VENV ?= $(if $(filter %wheel,$(MAKECMDGOALS)),$(WHEEL)/venv,$(if $(filter 2.13.0,$(TORCH)),.venv,.venv-$(TORCH)))
# PyTorch 2.15 needs Python 3.11.
RELEASES ?= 2.10.0 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 $(if $(filter cpython-310,$(PYTHON_TAG)),,2.15.0)
TESTED ?= $(filter-out 2.12.0 2.14.0,$(RELEASES))
SANITIZERS := address,undefined thread
SOURCES := $(shell find src include cmake -type f -not -name '*.pyc') CMakeLists.txt pyproject.toml keel/_boot/torch_keel.pth
CPP_FILES := $(shell find src include tests benchmarks examples fidelity -name '*.cpp' -o -name '*.h' -o -name '*.c' -o -name '*.cu')

MAKEFLAGS += --no-print-directory

USER_PATH := $(PATH)
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CMAKE_GENERATOR := Ninja

.PHONY: build help demo test test-all test-releases test-ecosystem test-jobs test-pytorch test-ascend test-hollow test-pages test-wheel
.PHONY: stress bench generate on-gpu lint format wheel clean
# These are steps of the others.
.PHONY: test-cpp test-python lint-cpp lint-python googletest native
.PRECIOUS: $(WHEEL)/pytorch/%

# This gives WHAT if it is among the choices, and stops make if it is not.
chosen = $(or $(filter $(1),$(WHAT)),$(error WHAT must be one of: $(1)))
LANGUAGES = $(if $(WHAT),$(call chosen,cpp python),cpp python)

build: $(VENV)/.installed ## Build Keel and install it in .venv. This is the default.

help: ## List the targets.
	@awk -F ':.* ## ' '/^[a-z-]+:.* ## / { printf "  %-15s %s\n", $$1, $$2 }' Makefile
	@echo "The benchmarks are: $(BENCHMARKS)."
	@echo "TORCH=2.14.1 uses another PyTorch, in an environment of its own. ARGS go to pytest or to the program."

# Some Pythons bring a pip that is too old for -C.
$(VENV)/.cmake:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -c requirements-dev.txt 'pip>=23.1' cmake ninja
	touch $@

$(VENV)/.tools: TRITON = $(shell PYTHONPATH=cmake $(PYTHON) -Bc 'import find_pytorch; print(find_pytorch.triton_for(["$(TORCH)"]))')
$(VENV)/.tools: $(VENV)/.cmake requirements-dev.txt
	$(VENV)/bin/python -m pip install torch==$(TORCH) '$(TRITON)' -r requirements-dev.txt
	touch $@

$(VENV)/.installed: $(VENV)/.tools $(SOURCES)
	@echo "Building Keel against PyTorch $(TORCH). The first build takes a few minutes."
	$(VENV)/bin/python -m pip install -q --no-build-isolation --no-deps -C build-dir=$(BUILD) -e .
	touch $@

demo: build ## Take a tour: a refusal, a race, a hang, an overrun, a fit and the runtime.
	$(VENV)/bin/python examples/tour.py

# Installing PyTorch leaves a core idle, so the C++ tests are built beside it.
test: ## Run the tests. WHAT=cpp or WHAT=python runs only those.
	$(if $(WHAT),,$(MAKE) -j2 $(VENV)/.tools $(SANITIZERS:%=build-cpp-%))
	$(MAKE) -k $(LANGUAGES:%=test-%)

# An editable install has no bytecode, and the tests start a thousand processes that may not write any.
test-python: build
	$(VENV)/bin/python -m compileall -q -x cases keel torch_keel fidelity
	$(VENV)/bin/python tests/python/run_all.py --jobs $(JOBS) $(ARGS)

test-releases: ## Run the Python tests on the last patch of each supported PyTorch release.
	for release in $(TESTED); do $(MAKE) test-python TORCH=$$release || failed="$$failed $$release"; done; \
	  test -z "$$failed" || { echo "The tests failed on PyTorch$$failed."; exit 1; }

test-all: build ## Run the Python tests with the slow ones, and with every sample in PyTorch's databases.
	$(VENV)/bin/python tests/python/run_all.py --jobs $(JOBS) --every-sample $(ARGS)

# They need PyTorch's CUDA build, as torchvision's wheels do.
test-ecosystem: ## Run released libraries on Keel.
	$(MAKE) build TORCH=2.14.1
	.venv-2.14.1/bin/python -m pip install -q -r tests/ecosystem/requirements.txt
	.venv-2.14.1/bin/pytest -q -n $(JOBS) tests/ecosystem $(ARGS)

test-jobs: ## Run QLoRA, mixtures of experts, offloading and servers. UPSTREAM has Megatron-LM and nano-vllm.
	$(MAKE) build TORCH=2.14.0
	.venv-2.14.0/bin/python -m pip install -q -r tests/jobs/requirements.txt
	.venv-2.14.0/bin/python -m pip install -q --no-deps torchtitan==0.3.0
	PATH="$(CURDIR)/.venv-2.14.0/bin:$$PATH" UPSTREAM=$(abspath $(UPSTREAM)) pytest -qs tests/jobs $(ARGS)

# PyTorch's own tests. Wheels leave them out, and conda-forge's package has them.
PYTORCH_TESTS := build/pytorch-tests/info/test/test
PYTORCH_PACKAGE := pytorch-2.8.0-cpu_generic_py311_h63106fc_0
PYTORCH_FILES := test_accelerator.py test_cuda_multigpu.py test_cuda.py test_matmul_cuda.py test_transformers.py

$(PYTORCH_TESTS): | $(VENV)/.cmake
	mkdir -p build/pytorch-tests
	cd build/pytorch-tests && \
	  curl -fsSL -o package.zip https://conda.anaconda.org/conda-forge/linux-64/$(PYTORCH_PACKAGE).conda && \
	  echo "7fbfc7db0906848bb82e595068926a635a90bf2f123a9a2a22a86cfa98f7935b  package.zip" | sha256sum -c && \
	  cmake -E tar xf package.zip info-$(PYTORCH_PACKAGE).tar.zst && \
	  cmake -E tar xf info-$(PYTORCH_PACKAGE).tar.zst $(PYTORCH_FILES:%=info/test/test/%)

# Some of the tests depend on their order.
test-pytorch: build $(PYTORCH_TESTS) ## Run PyTorch's own CUDA tests. FLAGS go to `keel run`.
	cd $(PYTORCH_TESTS) && for file in $(PYTORCH_FILES); do \
	  PYTHONPATH=$(CURDIR):$(CURDIR)/tests/pytorch keel run --gpu a100 --devices 2 --memory 6GB $(FLAGS) \
	    -m pytest -q -c /dev/null --rootdir . -p known_failures --tb=short $(ARGS) $$file || status=1; \
	done; exit $${status:-0}

# Each file needs a process of its own.
test-ascend: build ## Run torch_npu's own tests. UPSTREAM is a checkout of Ascend/pytorch.
	$(if $(UPSTREAM),,$(error name a checkout of Ascend/pytorch with UPSTREAM=folder))
	cd $(UPSTREAM)/test && for file in $$(cat $(CURDIR)/tests/ascend/files.txt); do \
	  PYTHONPATH=$(CURDIR)/tests/ascend keel run --npu --devices 2 \
	    -m pytest -q -c /dev/null --rootdir . -p upstream -p no:cacheprovider --tb=short $(ARGS) $$file || status=1; \
	done; exit $${status:-0}

test-hollow: ## Run the tests of CUDA's rules on PyTorch's own CUDA code, over libraries that do nothing.
	$(MAKE) build TORCH=2.14.1
	.venv-2.14.1/bin/python -m fidelity.hollow h100 -m pytest -q --noconftest \
	  tests/python/cuda/test_rules.py tests/python/cuda/test_nccl_rules.py $(ARGS)

test-pages: build ## Test the reports' pages in Chromium, which this installs as root.
	command -v chromium || { apt-get update -qq && apt-get install -y -qq chromium; }
	$(VENV)/bin/python -m pip install -q playwright
	$(VENV)/bin/pytest -q tests/python/dry/test_pages.py $(ARGS)

# A model judges ten million random operations on each allocator policy, and a thousand programs of several ranks.
STRESS_allocators = KEEL_TEST_OPERATIONS=10000000 ctest --test-dir build/native --output-on-failure -j $(JOBS) -R KeepsItsPromises
STRESS_ranks = PROGRAMS=334 $(VENV)/bin/pytest -qs tests/python/nccl/test_generated.py
# Damaged inputs go to the readers of Triton's IR, PTX and fat binaries under ASan, a million to each.
# It takes over 35 minutes.
STRESS_readers = $(MAKE) build-cpp-address,undefined && \
  KEEL_TEST_OPERATIONS=1000000 ctest --test-dir build/test-cpp-address,undefined --output-on-failure -j $(JOBS) -R ReaderFuzz
# A thousand generated kernels go to the machine.
STRESS_triton = KERNELS=1000 $(VENV)/bin/pytest -q -n $(JOBS) tests/python/cuda_triton/test_generated_kernels.py
# It trains for twenty minutes, unless ARGS="--minutes N".
STRESS_soak = PYTHONPATH=examples KEEL_SANITIZE=1 $(VENV)/bin/python benchmarks/soak.py

stress: $(if $(filter allocators,$(WHAT)),native,build) ## Run a long test: WHAT=allocators, ranks, readers, triton or soak.
	$(STRESS_$(call chosen,allocators ranks readers triton soak)) $(ARGS)

# CUDA_PYTHON has the CUDA build of PyTorch 2.13.
GENERATE_cuda-allocations = PYTORCH_NO_CUDA_MEMORY_CACHING=0 $(CUDA_PYTHON) -m fidelity.hollow a100 \
  fidelity/probes/allocations.py > build/allocations.txt && mv build/allocations.txt tests/python/dry/
GENERATE_cuda-tables = $(MAKE) build TORCH=2.14.1 && .venv-2.14.1/bin/python -m fidelity.hollow.tables
# UPSTREAM has the checkouts that fidelity/ascend names.
GENERATE_npu-tables = $(MAKE) build && $(VENV)/bin/python -m pip install -q tree-sitter==0.27.0 tree-sitter-cpp==0.23.4 && \
  $(VENV)/bin/python -m fidelity.ascend $(UPSTREAM)
# TIMES has other people's measurements. Their models need PyTorch's CUDA build, as torchvision's wheels do.
TIMING = $(MAKE) build TORCH=2.14.0 && .venv-2.14.0/bin/python -m pip install -q timm==1.0.32 torchvision==0.29.0 && \
  .venv-2.14.0/bin/python -m fidelity.timing $(1) --tables $(TIMES) $(ARGS)
GENERATE_clock = $(call TIMING,fit)
GENERATE_docs = $(MAKE) docs/waiting-operators.md docs/missing-operators.md

generate: ## Rewrite generated files: WHAT=clock, cuda-allocations, cuda-tables, npu-tables or docs.
	$(GENERATE_$(call chosen,clock cuda-allocations cuda-tables npu-tables docs))

# It uses the user's own PyTorch, and builds and installs nothing of Keel's.
on-gpu: FIDELITY = PATH="$(USER_PATH)" $(PYTHON) -m fidelity
on-gpu: ## Record what this machine's GPU does.
	$(if $(shell $(FIDELITY) why-no-gpu),$(error $(shell $(FIDELITY) why-no-gpu)))
	@$(FIDELITY) record $(ARGS)

docs/waiting-operators.md: build
	PYTHONPATH=tests/python:fidelity/probes $(VENV)/bin/python tests/python/keel/databases/waiting_table.py $@

docs/missing-operators.md: build
	KEEL_GPU=h100 $(VENV)/bin/python tests/python/cuda/missing_table.py $@

# The layers that do not know PyTorch, under ASan with UBSan and under TSan.
test-cpp: $(SANITIZERS:%=test-cpp-%)

build-cpp-%: $(VENV)/.cmake googletest
	cmake -S . -B build/test-cpp-$* -DKEEL_TORCH=OFF -DKEEL_TESTS=ON -DKEEL_SANITIZERS=$* -DCMAKE_CXX_FLAGS="-O1 -g1"
	cmake --build build/test-cpp-$*

test-cpp-%: build-cpp-%
	ctest --test-dir build/$@ --output-on-failure -j $(JOBS) --timeout 600

# CMake downloads GoogleTest where it is not installed. A machine with apt may have no other way to get it.
googletest:
	@if [ ! -e /usr/include/gtest/gtest.h -o ! -e /usr/include/benchmark/benchmark.h ] && [ "$$(id -u)" = 0 ] && \
	  command -v apt-get >/dev/null; then apt-get update -qq && apt-get install -y -qq libgtest-dev libbenchmark-dev; fi

native: $(VENV)/.cmake googletest
	cmake -S . -B build/native -DKEEL_TORCH=OFF -DKEEL_TESTS=ON -DCMAKE_BUILD_TYPE=Release
	cmake --build build/native

# A benchmark runs benchmarks/NAME.py, unless it has commands here.
SCRIPT = $(VENV)/bin/python benchmarks/$(subst -,_,$(1)).py
BENCH_speed = $(call SCRIPT,speed) $(ARGS) && $(call SCRIPT,huge_pages) && $(call SCRIPT,footprint)
BENCH_half = keel run --gpu h100 benchmarks/half.py
BENCH_numbers = keel run --gpu h100 benchmarks/gpu_numbers.py
BENCH_growth = KEEL_SANITIZE=1 KEEL_GPU=h100 $(call SCRIPT,growth)
BENCH_kernels = cmake --build $(BUILD) --target keel_bridge_benchmark && \
  $(BUILD)/benchmarks/keel_bridge_benchmark && $(call SCRIPT,kernel_library)
BENCH_distributed = for ranks in 2 4 8; do OMP_NUM_THREADS=1 \
  torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node $$ranks benchmarks/collectives.py || exit; done
# TRACES is a folder of memory snapshots.
BENCH_memory = build/native/benchmarks/keel_allocator_benchmark --benchmark_repetitions=7 \
  --benchmark_enable_random_interleaving --benchmark_report_aggregates_only | grep median && $(call SCRIPT,memory) $(TRACES)
# KORNIA is a checkout of kornia/kornia.
BENCH_commands = $(if $(KORNIA),$(VENV)/bin/python -m pip install -q kornia_rs &&) \
  $(call SCRIPT,commands) $(if $(KORNIA),--kornia $(KORNIA))
BENCH_executor = $(VENV)/bin/python -m pip install -q --no-deps liger-kernel==0.8.7 && $(call SCRIPT,executor) $(ARGS)
BENCH_cuda-executor = $(VENV)/bin/python -m pip install -q numba==0.65.0 && $(call SCRIPT,cuda-executor) $(ARGS)
BENCH_predictions = $(call TIMING,blind)
BENCHMARKS := speed clock commands cuda-executor distributed dry-run executor graphs growth half kernels memory numbers pinned predictions reclaim sanitizer

bench: WHAT ?= speed
bench: build $(if $(filter memory,$(WHAT)),native) ## Measure speed. WHAT names another of the benchmarks below.
	export PYTHONPATH=examples; $(or $(BENCH_$(call chosen,$(BENCHMARKS))),$(call SCRIPT,$(WHAT)) $(ARGS))

lint: ## Check the style and the types. WHAT=cpp or WHAT=python checks only that.
	$(MAKE) build $(if $(filter cpp,$(LANGUAGES)),googletest)
	$(MAKE) -j2 --output-sync $(LANGUAGES:%=lint-%)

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

format: $(VENV)/.tools ## Format the C++ and the Python.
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

# The wheel gets the oldest manylinux tag that this system allows.
wheel: FIRST = $(firstword $(RELEASES))
wheel: OTHERS = $(filter-out $(FIRST),$(RELEASES))
wheel: $(VENV)/.wheel-tools ## Build a wheel for PYTHON, with an extension for each of RELEASES.
	rm -rf $(WHEEL)/stage $(WHEEL)/plain
	$(MAKE) VENV=$(VENV) $(WHEEL)/pytorch/$(FIRST) $(OTHERS:%=extension-%)
	KEEL_WHEEL_RELEASES="$(RELEASES)" $(VENV)/bin/python -m pip wheel -q --no-build-isolation --no-deps -w $(WHEEL)/plain -C build-dir=$(WHEEL)/first-$(FIRST) \
	  -C cmake.define.KEEL_PYTORCH=$(CURDIR)/$(WHEEL)/pytorch/$(FIRST)/torch -C cmake.define.KEEL_OTHER_EXTENSIONS=$(CURDIR)/$(WHEEL)/stage .
	auditwheel repair --exclude 'libtorch*' --exclude 'libc10*' -w dist $(WHEEL)/plain/*.whl

test-wheel: $(VENV)/.cmake ## Install the wheel with no compiler, and run the README's examples.
	$(VENV)/bin/python -m pip install -q pytest
	RELEASES="$(sort $(firstword $(TESTED)) $(lastword $(TESTED)))" $(VENV)/bin/pytest -qs tests/wheel

clean: ## Remove the builds and the environments.
	rm -rf build dist .venv .venv-*
