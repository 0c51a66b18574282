# These also run on a GPU, which shows that what they expect is true of one.
foreach(name IN ITEMS driver driver_memory)
  add_kernel_test(conformance/${name}_test.cu JOIN driver ARCHITECTURES 90)
  # NVIDIA's packages on PyPI have no driver to link to.
  target_link_libraries(${kernel_test_program} PRIVATE
    $<IF:$<TARGET_EXISTS:CUDA::cuda_driver>,CUDA::cuda_driver,${PROJECT_BINARY_DIR}/lib/warpwise/libwarpwise-runtime.so>)
  if(WARPWISE_SIMULATE)
    add_dependencies(${kernel_test_program} warpwise-runtime)
  endif()
endforeach()
# It launches no kernel.
add_kernel_test(conformance/documented_errors_test.cu JOIN runtime ARCHITECTURES 90 OPTIONS --allow-unchecked)
add_kernel_test(conformance/hardware_limits_test.cu JOIN runtime ARCHITECTURES 90)
add_kernel_test(conformance/language_test.cu JOIN vendor ARCHITECTURES 75 90)
add_kernel_test(conformance/launch_test.cu ARCHITECTURES 75 80 90 OPTIONS --ignore trap)
add_kernel_test(conformance/memory_test.cu JOIN runtime ARCHITECTURES 90)
# It has a main function of its own, which forks before it uses CUDA.
add_kernel_test(conformance/processes_test.cu ARCHITECTURES 90 OPTIONS --devices 2)
add_kernel_test(conformance/recent_instructions_test.cu ARCHITECTURES 90a 100a)
add_kernel_test(conformance/streams_test.cu JOIN runtime ARCHITECTURES 90)
foreach(name IN ITEMS tensor_moves tensor_products)
  add_kernel_test(conformance/${name}_test.cu JOIN tensor_memory ARCHITECTURES 100a 103a)
endforeach()
# The toolkit that setup fetches has no cuBLAS.
if(TARGET CUDA::cublas)
  add_kernel_test(conformance/blas_test.cu ARCHITECTURES 90)
  target_link_libraries(${kernel_test_program} PRIVATE CUDA::cublas CUDA::cublasLt)
  # It converts between 16-bit types and float.
  set_property(TARGET ${kernel_test_program} PROPERTY COMPILE_DEFINITIONS "")
endif()
add_kernel_test(vendor/cooperative_groups_test.cu JOIN vendor ARCHITECTURES 75 80 90)
add_kernel_test(vendor/cub_test.cu JOIN vendor ARCHITECTURES 75 90)
add_kernel_test(vendor/libcudacxx_test.cu JOIN vendor ARCHITECTURES 75 80 90)
add_kernel_test(vendor/thrust_test.cu JOIN runtime ARCHITECTURES 90)

# These make their kernels from PTX text, and use what the toolkit has had since Blackwell.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
  warpwise_add_program(ptx_text_tests ARCHITECTURES OFF
    SOURCES conformance/narrow_conversions_test.cpp conformance/narrow_matrices_test.cpp simulation/models_test.cpp)
  target_link_libraries(ptx_text_tests PRIVATE kernel_test_main)
  target_compile_features(ptx_text_tests PRIVATE cxx_std_20)
  # Optimising them would take longer than they run.
  target_compile_options(ptx_text_tests PRIVATE -O0)
  set_property(TARGET ptx_text_tests PROPERTY UNITY_BUILD ON)
  add_device_test(checker/conformance/narrow_conversions ptx_text_tests ARCHITECTURES 103
    ARGUMENTS --gtest_filter=narrow_conversions.*)
  add_device_test(checker/conformance/narrow_matrices ptx_text_tests ARCHITECTURES 120
    ARGUMENTS --gtest_filter=narrow_matrices.*)
endif()

add_library(oracle_common OBJECT oracle/form_list.cpp oracle/operands.cpp)
target_compile_features(oracle_common PRIVATE cxx_std_17)
target_compile_options(oracle_common PRIVATE -Wall -Wextra)
target_link_libraries(oracle_common PRIVATE CUDA::cudart)
warpwise_add_program(instruction_oracle ARCHITECTURES OFF
  SOURCES oracle/forms.cpp oracle/main.cpp $<TARGET_OBJECTS:oracle_common>)
add_device_test(checker/oracle instruction_oracle ARCHITECTURES 90 OPTIONS --no-check
  ARGUMENTS compare ${CMAKE_CURRENT_SOURCE_DIR}/oracle/h100.results)
warpwise_add_program(tile_oracle ARCHITECTURES OFF SOURCES $<TARGET_OBJECTS:oracle_common>
  oracle/tiles/main.cpp oracle/tiles/matrix_cases.cpp oracle/tiles/tensor_cases.cpp)
target_compile_features(tile_oracle PRIVATE cxx_std_20)
add_device_test(checker/oracle/tiles tile_oracle ARCHITECTURES 90
  ARGUMENTS compare ${CMAKE_CURRENT_SOURCE_DIR}/oracle/tiles/h100.results)

if(NOT WARPWISE_SIMULATE)
  return()
endif()

add_kernel_test(simulation/simulation_test.cu JOIN runtime ARCHITECTURES 90 OPTIONS --no-check --devices 4)
# These follow the PTX manual, and have not run on a GPU.
foreach(name IN ITEMS blackwell_copies launch_control newer_ptx)
  add_kernel_test(simulation/${name}_test.cu JOIN blackwell ARCHITECTURES 100a)
endforeach()

if(TARGET ptx_text_tests)
  foreach(arch IN ITEMS 75 80 86 89 90 100 103 120)
    add_device_test(checker/simulation/models ptx_text_tests ARCHITECTURES ${arch} ARGUMENTS --gtest_filter=models.*)
  endforeach()
  add_script_test(checker/command/targets command/targets_test.py $<TARGET_FILE:warpwise-check>)
  warpwise_add_program(sm_120_scenarios SOURCES findings/main.cpp findings/sm_120/narrow_matrices.cu
    ARCHITECTURES 120a-virtual)
  add_script_test(checker/findings/sm_120/narrow_matrices findings/findings_test.py $<TARGET_FILE:warpwise-check>
    $<TARGET_FILE:sm_120_scenarios> ${CMAKE_CURRENT_SOURCE_DIR}/findings/sm_120/narrow_matrices.cu)
endif()

add_executable(checker_clocks_test simulation/clocks_test.cpp simulation/notes_test.cpp
  simulation/stale_values_test.cpp)
target_link_libraries(checker_clocks_test PRIVATE checker_analysis GTest::gtest_main)
add_test(NAME checker/clocks COMMAND checker_clocks_test)

file(GLOB scenario_files CONFIGURE_DEPENDS findings/*.cu)
warpwise_add_program(scenarios SOURCES findings/main.cpp ${scenario_files} ARCHITECTURES 90a-virtual)
# For the host's lines.
file(GLOB host_scenario_files CONFIGURE_DEPENDS findings/host_*.cu)
set_property(SOURCE ${host_scenario_files} PROPERTY COMPILE_OPTIONS -Xcompiler=-g1)
foreach(file IN LISTS scenario_files)
  cmake_path(GET file STEM name)
  add_script_test(checker/findings/${name} findings/findings_test.py
    $<TARGET_FILE:warpwise-check> $<TARGET_FILE:scenarios> ${file})
endforeach()
file(GLOB blackwell_scenario_files CONFIGURE_DEPENDS findings/blackwell/*.cu)
warpwise_add_program(blackwell_scenarios SOURCES findings/main.cpp ${blackwell_scenario_files} ARCHITECTURES 100a-virtual)
foreach(file IN LISTS blackwell_scenario_files)
  cmake_path(GET file STEM name)
  add_script_test(checker/findings/blackwell/${name} findings/findings_test.py
    $<TARGET_FILE:warpwise-check> $<TARGET_FILE:blackwell_scenarios> ${file})
endforeach()
add_script_test(checker/host_gaps simulation/host_gaps_test.py $<TARGET_FILE:warpwise-check> $<TARGET_FILE:scenarios>)
add_script_test(checker/growth ../../bench/growth.py $<TARGET_FILE:warpwise-check> $<TARGET_FILE:warpwise-growth-bench>)

warpwise_add_program(jobs_workloads SOURCES jobs/workloads.cu ARCHITECTURES 90-virtual)
add_script_test(checker/jobs jobs/jobs_test.py $<TARGET_FILE:warpwise-check> $<TARGET_FILE:jobs_workloads>)

add_script_test(checker/command command/command_test.py
  $<TARGET_FILE:warpwise-check> $<TARGET_FILE:warpwise-runtime> $<TARGET_FILE:CUDA::cudart>)
add_script_test(checker/command/endings command/endings_test.py $<TARGET_FILE:warpwise-check>)
add_script_test(checker/command/processes command/processes_test.py $<TARGET_FILE:warpwise-check> $<TARGET_FILE:scenarios>)
add_script_test(checker/command/verdicts command/verdicts_test.py $<TARGET_FILE:warpwise-check>)
add_script_test(checker/command/compilers command/compilers_test.py $<TARGET_FILE:warpwise-check>)
if(TARGET CUDA::cublas)
  warpwise_add_program(blas_mistakes SOURCES command/blas.cu ARCHITECTURES 90-virtual)
  target_link_libraries(blas_mistakes PRIVATE CUDA::cublas)
  set_property(SOURCE command/blas.cu PROPERTY COMPILE_OPTIONS -Xcompiler=-g1)
  set(blas_program $<TARGET_FILE:blas_mistakes>)
endif()
add_script_test(checker/command/libraries command/libraries_test.py $<TARGET_FILE:warpwise-check> ${blas_program})
warpwise_add_program(limits SOURCES command/limits.cu ARCHITECTURES 90-virtual)
add_script_test(checker/command/limits command/limits_test.py $<TARGET_FILE:warpwise-check> $<TARGET_FILE:limits>)
add_executable(checker_memory_room_test command/memory_room_test.cpp ${PROJECT_SOURCE_DIR}/checker/cli/memory_room.cpp)
target_link_libraries(checker_memory_room_test PRIVATE checker_report GTest::gtest_main)
add_test(NAME checker/command/memory_room COMMAND checker_memory_room_test)
add_script_test(checker/fuzz fuzz/fuzz_test.py)
