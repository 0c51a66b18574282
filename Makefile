# A front for the CMake presets. Each target first fetches whatever it lacks: see scripts/setup.

JOBS ?= $(shell nproc)
export PATH := $(CURDIR)/build/tools/bin:$(PATH):/usr/local/cuda/bin:$(CURDIR)/build/tools/cuda/bin
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CTEST_PARALLEL_LEVEL := $(JOBS)
MAKEFLAGS += --no-print-directory
# Through a shell, because make itself looks commands up in the PATH that it started with.
SHELL := /bin/bash

# Kernels run in warpwise-check where there is no GPU, or with SIMULATE=ON.
SIMULATE ?= $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo OFF || echo ON)
simulating := $(filter ON,$(SIMULATE))
# Joined tests take less time in all, but keep fewer cores busy, and an edit to one rebuilds its neighbours.
JOIN_TESTS ?= $(shell test $(JOBS) -le 4 && echo ON || echo OFF)
# With OFF, the tests are simulated and assembled only for sm_90.
EVERY_GPU ?= $(EVERY_MODEL)
# With ON, all of the library's tests also run on the simulated sm_86, sm_89, sm_103 and sm_120.
EVERY_MODEL ?= OFF
# Many containers forbid Python to keep its bytecode, and then each import of PyTorch takes four times as long.
python_environment := PYTHONPATH=tests/support PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(CURDIR)/build/pycache
python_test := $(python_environment) python3

.PHONY: setup docs checker demo test test-routes test-pytorch test-ranks test-languages test-model test-adoption bench-program bench bench-kernels bench-calls bench-decode bench-rest bench-sampling bench-checker plot mutation-test lint lint-binding format clean
.NOTPARALLEL:

checker:
	@scripts/setup programs checker
	@cmake --preset checker --log-level=WARNING >/dev/null
	@cmake --build --preset checker

demo: $(if $(simulating),checker)
	@scripts/setup programs
	@cmake --preset programs --log-level=WARNING >/dev/null
	@cmake --build --preset demo
	@$(if $(simulating),build/bin/warpwise-check) build/bin/warpwise-demo
	@if $(MAKE) checker >/dev/null 2>&1; then \
	  printf '\nNow a kernel with a planted race, under warpwise-check:\n\n'; \
	  build/bin/warpwise-check build/bin/warpwise-race; test $$? = 66; \
	else echo "warpwise-check cannot be built here, so the demo ends without its planted race; see make checker."; fi

test:
	@scripts/setup programs tests $(if $(simulating),checker fuzzers)
	cmake --preset test -DWARPWISE_SIMULATE=$(SIMULATE) -DWARPWISE_JOIN_TESTS=$(JOIN_TESTS) \
	  -DWARPWISE_TEST_EVERY_GPU=$(EVERY_GPU) -DWARPWISE_TEST_EVERY_MODEL=$(EVERY_MODEL)
	cmake --build --preset test
	ctest --preset test

test-routes: checker
	@scripts/setup compilers python
	$(python_test) tests/checker/routes/native_test.py build/bin/warpwise-check
	NVCC=$(CURDIR)/build/tools/cuda-12.4/bin/nvcc $(python_test) tests/checker/routes/native_test.py build/bin/warpwise-check Runtime
	$(python_test) tests/checker/routes/python_test.py build/bin/warpwise-check build/python/bin/python

test-pytorch: checker
	@scripts/setup pytorch
	$(python_test) tests/checker/routes/pytorch_test.py build/bin/warpwise-check build/python/bin/python
	$(python_environment) build/python/bin/python tests/bench/checks_test.py

test-ranks: checker
	@scripts/setup pytorch
	$(python_test) tests/checker/routes/ranks_test.py build/bin/warpwise-check build/python/bin/python $(ONLY)

test-languages: checker
	@scripts/setup languages
	$(python_test) tests/checker/routes/languages_test.py build/bin/warpwise-check build/languages/bin/python

test-model: checker
	@scripts/setup pytorch
	$(python_environment) build/bin/warpwise-check build/python/bin/python tests/pytorch/generate_test.py Pretrained

test-adoption: checker
	@scripts/setup tests compilers packages
	$(python_test) tests/amd/amd_test.py
	$(python_test) tests/compilers/compilers_test.py build/bin/warpwise-check build/tools/cuda-12.4/bin/nvcc \
	  build/tools/cuda-13.5/nvidia/cu13/bin/nvcc
	$(python_test) tests/packages/packages_test.py build

bench-program:
	@scripts/setup programs
	@cmake --preset programs --log-level=WARNING >/dev/null
	@cmake --build --preset bench

bench: bench-program
	@build/bin/warpwise-bench bench/results $(ONLY)

bench-kernels:
	python3 bench/kernels.py bench/results $(ONLY) $(addprefix --peer=,$(PEER))

bench-calls:
	python3 bench/eager_calls.py bench/results

bench-decode:
	python3 bench/decode.py bench/results $(ONLY) $(addprefix --peer=,$(PEER))

bench-rest:
	python3 bench/rest_of_step.py bench/results $(ONLY) $(addprefix --peer=,$(PEER))

bench-sampling:
	python3 bench/sampling.py bench/results $(ONLY) $(addprefix --peer=,$(PEER))

plot:
	@scripts/setup plot
	build/tools/bin/python bench/plot.py bench/results/nvidia-h100-80gb-hbm3.csv docs

bench-checker: checker
	@cmake --preset programs --log-level=WARNING >/dev/null
	@cmake --build build --target warpwise-simulator-bench warpwise-growth-bench
	@python3 bench/simulator.py build/bin/warpwise-check build/bin/warpwise-simulator-bench bench/results/simulator.csv
	@python3 bench/growth.py build/bin/warpwise-check build/bin/warpwise-growth-bench bench/results/growth.csv
	@python3 bench/simulator_jobs.py build/bin/warpwise-check build/bin/warpwise-simulator-bench $(JOBS)

mutation-test: checker
	@scripts/setup tests
	$(python_test) tests/mutation/mutation_test.py build/bin/warpwise-check

docs:
	@scripts/setup docs
	build/tools/doxygen/bin/doxygen docs/Doxyfile
	@# Doxygen says nothing if the filter that shows this class fails.
	@test -e build/docs/classwarpwise_1_1formula__row.html
	@echo "The manual is at build/docs/index.html"

setup:
	@scripts/setup $(FOR)

lint:
	@scripts/setup programs tests checker lint
	scripts/lint

lint-binding:
	@scripts/setup programs lint pytorch
	scripts/lint --binding

format:
	@scripts/setup lint
	scripts/lint --fix-format

clean:
	rm -rf build
