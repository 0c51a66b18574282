set(WARPWISE_BENCH_ARCHITECTURES "80-virtual;90" CACHE STRING "Targets of the benchmarks")

warpwise_add_program(warpwise-bench
  SOURCES main.cpp results.cpp timing.cpp barriers.cu collectives.cu gather_scatter.cu selection.cu stage_rows.cu
  ARCHITECTURES ${WARPWISE_BENCH_ARCHITECTURES})

warpwise_add_program(warpwise-simulator-bench SOURCES simulator.cu ARCHITECTURES 90-virtual)
target_compile_options(warpwise-simulator-bench PRIVATE -Xcompiler=-O2)
