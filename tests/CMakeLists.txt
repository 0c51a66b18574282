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

# A GoogleTest program that launches kernels. It carries only PTX: ptxas is tested in codegen/.
function(add_kernel_test source)
  string(REGEX REPLACE "_test\\.cu$" "" name ${source})
  string(REPLACE "/" "_" program ${name}_test)
  list(TRANSFORM WARPWISE_ARCHITECTURES APPEND -virtual OUTPUT_VARIABLE architectures)
  warpwise_add_program(${program} SOURCES ${source} ARCHITECTURES ${architectures})
  target_link_libraries(${program} PRIVATE kernel_test_main)
  # What PyTorch builds its extensions with.
  target_compile_definitions(${program} PRIVATE __CUDA_NO_HALF_OPERATORS__ __CUDA_NO_HALF2_OPERATORS__
    __CUDA_NO_HALF_CONVERSIONS__ __CUDA_NO_BFLOAT16_CONVERSIONS__)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS kernel)
endfunction()

# A Python test of what the compiler makes of the headers.
function(add_compiler_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS compiler ENVIRONMENT
    "NVCC=${CMAKE_CUDA_COMPILER};PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support;PYTHONDONTWRITEBYTECODE=1")
endfunction()

add_kernel_test(core/assert_test.cu)
add_kernel_test(group/groups_test.cu)
add_kernel_test(memory/access_test.cu)
add_kernel_test(memory/convert_test.cu)
add_kernel_test(memory/copy_test.cu)
add_kernel_test(kernels/gather_scatter_test.cu)
# Conversions must not flush subnormals, whatever the flags.
target_compile_options(memory_convert_test PRIVATE --use_fast_math)

foreach(name IN ITEMS access convert copy groups)
  add_compiler_test(codegen/${name} support/check_codegen.py codegen/${name}.cu)
endforeach()
add_compiler_test(codegen/every_form codegen/every_form_test.py)
add_compiler_test(compile_fail/misuse support/check_errors.py compile_fail/misuse.cu)
add_compiler_test(headers headers/headers_test.py)

add_test(NAME examples/demo COMMAND warpwise-demo)
set_tests_properties(examples/demo PROPERTIES SKIP_REGULAR_EXPRESSION "needs an NVIDIA GPU" LABELS kernel)
