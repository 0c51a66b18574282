if(DEFINED ENV{GTEST_SOURCE})
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  add_subdirectory($ENV{GTEST_SOURCE} googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(kernel_test_main STATIC support/main.cpp)
target_include_directories(kernel_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kernel_test_main PUBLIC GTest::gtest CUDA::cudart)

# add_device_test(<name> <program> [ARCHITECTURES <arch>...] [OPTIONS <of warpwise-check>...] [ARGUMENTS <word>...])
# Runs a program in the simulator, once for each architecture, or else on the GPU.
function(add_device_test name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARCHITECTURES;OPTIONS;ARGUMENTS")
  if(NOT WARPWISE_SIMULATE)
    add_test(NAME ${name} COMMAND ${program} ${arg_ARGUMENTS})
    return()
  endif()
  foreach(arch IN LISTS arg_ARCHITECTURES)
    string(REGEX REPLACE "[af]$" "" arch ${arch})
    add_test(NAME ${name}/sm_${arch}
      COMMAND warpwise-check --arch ${arch} ${arg_OPTIONS} $<TARGET_FILE:${program}> ${arg_ARGUMENTS})
    set_tests_properties(${name}/sm_${arch} PROPERTIES ENVIRONMENT "GTEST_FILTER=-*_soak.*")
  endforeach()
endfunction()

# add_kernel_test(<source> [ARCHITECTURES <arch>...] [OPTIONS <of warpwise-check>...])
# A GoogleTest program that launches kernels. It carries only PTX: ptxas is tested in codegen/.
function(add_kernel_test source)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARCHITECTURES;OPTIONS")
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  string(REGEX REPLACE "_test\\.cu$" "" name ${name})
  string(REPLACE "/" "_" program ${name}_test)
  if(NOT arg_ARCHITECTURES)
    set(arg_ARCHITECTURES ${WARPWISE_ARCHITECTURES})
  endif()
  list(TRANSFORM arg_ARCHITECTURES APPEND -virtual OUTPUT_VARIABLE virtual_architectures)
  warpwise_add_program(${program} SOURCES ${source} ARCHITECTURES ${virtual_architectures})
  target_link_libraries(${program} PRIVATE kernel_test_main)
  # What PyTorch builds its extensions with.
  target_compile_definitions(${program} PRIVATE __CUDA_NO_HALF_OPERATORS__ __CUDA_NO_HALF2_OPERATORS__
    __CUDA_NO_HALF_CONVERSIONS__ __CUDA_NO_BFLOAT16_CONVERSIONS__)
  add_device_test(${name} ${program} ARCHITECTURES ${arg_ARCHITECTURES} OPTIONS ${arg_OPTIONS})
endfunction()

# A Python test. It finds nvcc in NVCC, and may import from support/.
function(add_script_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "NVCC=${CMAKE_CUDA_COMPILER};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support;PYTHONDONTWRITEBYTECODE=1")
endfunction()

add_kernel_test(core/assert_test.cu)
add_kernel_test(group/groups_test.cu)
add_kernel_test(memory/access_test.cu)
add_kernel_test(memory/convert_test.cu)
add_kernel_test(memory/copy_test.cu)
add_kernel_test(collective/group_verbs_test.cu ARCHITECTURES 75 80 90)
add_kernel_test(collective/lanes_test.cu ARCHITECTURES 75 90)
add_kernel_test(collective/reduce_test.cu ARCHITECTURES 75 80 90 100a)
add_kernel_test(sync/barrier_test.cu ARCHITECTURES 75 80 90 OPTIONS --schedules 3)
add_kernel_test(sync/ordering_test.cu ARCHITECTURES 75 80 90 OPTIONS --devices 2 --schedules 3)
add_kernel_test(async/copies_test.cu ARCHITECTURES 75 80 90)
add_kernel_test(async/pipeline_test.cu ARCHITECTURES 75 80 90 OPTIONS --schedules 3)
add_kernel_test(host/launch_test.cu ARCHITECTURES 75 80 90)
add_kernel_test(kernels/gather_scatter_test.cu)
# These must not flush subnormals, whatever the flags.
target_compile_options(memory_convert_test PRIVATE --use_fast_math)
target_compile_options(collective_reduce_test PRIVATE --use_fast_math)
# PTX with no wait in it, on a device that can overlap launches.
warpwise_add_program(old_launch_test SOURCES host/launch_test.cu ARCHITECTURES 80-virtual)
target_link_libraries(old_launch_test PRIVATE kernel_test_main)
add_device_test(host/launch_of_old_ptx old_launch_test ARCHITECTURES 90)

foreach(name IN ITEMS access collectives convert copy groups sync)
  add_script_test(codegen/${name} support/check_codegen.py codegen/${name}.cu)
endforeach()
add_script_test(codegen/every_form codegen/every_form_test.py)
foreach(name IN ITEMS cooperation misuse)
  add_script_test(compile_fail/${name} support/check_errors.py compile_fail/${name}.cu)
endforeach()
add_script_test(headers headers/headers_test.py)

add_device_test(examples/demo warpwise-demo ARCHITECTURES 90)

add_device_test(examples/moe warpwise-moe ARCHITECTURES 75 90 OPTIONS --devices 4)
if(WARPWISE_SIMULATE)
  add_test(NAME examples/race COMMAND warpwise-check $<TARGET_FILE:warpwise-race>)
  set_tests_properties(examples/race PROPERTIES PASS_REGULAR_EXPRESSION "data-race: .*the release at race.cu")
else()
  add_test(NAME examples/moe_ipc COMMAND warpwise-moe --processes)
endif()

add_subdirectory(checker)
