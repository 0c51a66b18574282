set(WARPWISE_BENCH_ARCHITECTURES "80-virtual;90" CACHE STRING "Targets of the benchmarks")

warpwise_add_program(warpwise-bench
  SOURCES main.cpp results.cpp timing.cpp barriers.cu collectives.cu exchanges.cu gather_scatter.cu selection.cu
    stage_rows.cu tiles.cu
  ARCHITECTURES ${WARPWISE_BENCH_ARCHITECTURES})
# No test runs it, so it is built on request: `make bench-program`.
set_property(TARGET warpwise-bench PROPERTY EXCLUDE_FROM_ALL ON)

if(TARGET CUDA::cublas)
  add_library(warpwise-gemm-bench OBJECT EXCLUDE_FROM_ALL gemm.cu)
  set_target_properties(warpwise-gemm-bench PROPERTIES CUDA_ARCHITECTURES 90a)
  target_link_libraries(warpwise-gemm-bench PRIVATE warpwise::warpwise CUDA::cublas)
  target_compile_options(warpwise-gemm-bench PRIVATE -Xcompiler=-O2)
  target_link_libraries(warpwise-bench PRIVATE warpwise-gemm-bench CUDA::cublas)
  target_compile_definitions(warpwise-bench PRIVATE WARPWISE_BENCH_HAS_CUBLAS)
endif()

warpwise_add_program(warpwise-simulator-bench SOURCES simulator.cu ARCHITECTURES 90-virtual)
target_compile_options(warpwise-simulator-bench PRIVATE -Xcompiler=-O2)
warpwise_add_program(warpwise-growth-bench SOURCES growth.cu ARCHITECTURES 90-virtual)
