cmake_minimum_required(VERSION 3.25)
project(warpwise VERSION 0.1.0 DESCRIPTION "Data movement and synchronisation inside GPU kernels" LANGUAGES CXX)

add_library(warpwise INTERFACE)
add_library(warpwise::warpwise ALIAS warpwise)
target_include_directories(warpwise INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(warpwise INTERFACE cxx_std_17)
# CMake rejects a CUDA feature in a project that has not enabled the language.
target_compile_features(warpwise INTERFACE $<$<BOOL:$<CUDA_COMPILER_ID>>:cuda_std_17>)

option(WARPWISE_BUILD_CHECKER "Build warpwise-check" OFF)
option(WARPWISE_FETCH_LIBRARIES "Fetch the checker's libraries if the system lacks one" OFF)
option(WARPWISE_BUILD_PROGRAMS "Build the demo and the benchmarks" OFF)
option(WARPWISE_BUILD_TESTS "Build the tests" OFF)
option(WARPWISE_SIMULATE "Run the tests' kernels in warpwise-check, not on a GPU" OFF)
option(WARPWISE_TEST_EVERY_MODEL "Also simulate all of the library's tests on sm_86, sm_89, sm_103 and sm_120" OFF)
option(WARPWISE_TEST_EVERY_GPU "Simulate and assemble the tests for every GPU that they name, and not only for sm_90" ON)
option(WARPWISE_JOIN_TESTS "Compile related kernel tests as one program, which is quicker on few cores" OFF)
option(WARPWISE_INSTALL "Install the headers, the CMake package and any checker" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

include(cmake/warpwise_add_test.cmake)

if(WARPWISE_BUILD_CHECKER OR WARPWISE_SIMULATE)
  add_subdirectory(checker)
endif()

if(WARPWISE_INSTALL)
  include(cmake/install.cmake)
endif()

if(WARPWISE_BUILD_PROGRAMS OR WARPWISE_BUILD_TESTS)
  include(cmake/cuda_programs.cmake)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(WARPWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
