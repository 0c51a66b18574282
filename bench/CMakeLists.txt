set(WARPWISE_BENCH_ARCHITECTURES "75-virtual;80;90" CACHE STRING "Targets of the benchmarks")

warpwise_add_program(warpwise-bench
  SOURCES main.cpp results.cpp timing.cpp gather_scatter.cu
  ARCHITECTURES ${WARPWISE_BENCH_ARCHITECTURES})

warpwise_add_program(warpwise-simulator-bench SOURCES simulator.cu ARCHITECTURES 90-virtual)
target_compile_options(warpwise-simulator-bench PRIVATE -Xcompiler=-O2)
