# A front for the CMake presets. Each target first fetches whatever it lacks: see scripts/setup.

JOBS ?= $(shell nproc)
export PATH := $(CURDIR)/build/tools/bin:$(PATH):/usr/local/cuda/bin:$(CURDIR)/build/tools/cuda/bin
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CTEST_PARALLEL_LEVEL := $(JOBS)
MAKEFLAGS += --no-print-directory
# Through a shell, because make itself looks commands up in the PATH that it started with.
SHELL := /bin/bash

.PHONY: demo test bench lint format clean
.NOTPARALLEL:

demo:
	@scripts/setup programs
	@cmake --preset programs --log-level=WARNING >/dev/null
	@cmake --build --preset demo
	@build/bin/warpwise-demo

test:
	@scripts/setup programs tests
	cmake --preset test
	cmake --build --preset test
	ctest --preset test

bench:
	@scripts/setup programs
	@cmake --preset programs --log-level=WARNING >/dev/null
	@cmake --build --preset bench
	@build/bin/warpwise-bench bench/results $(ONLY)

lint:
	@scripts/setup programs tests lint
	scripts/lint

format:
	@scripts/setup lint
	scripts/lint --fix-format

clean:
	rm -rf build
