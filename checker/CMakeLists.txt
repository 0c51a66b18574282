# warpwise-check: a command, the loader that it gives to the dynamic linker, and the runtime that the loader finds.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A static library need not wait for those that it uses.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
# The build folder is laid out like an installation. The expression stops CMake adding a folder for each configuration.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib/warpwise>)
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
endif()
# Unoptimised, the simulator is too slow to use.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/checker_libraries.cmake)
_warpwise_missing_checker_libraries(missing)
if(NOT missing)
  _warpwise_find_checker_libraries()
elseif(WARPWISE_FETCH_LIBRARIES)
  message(STATUS "${missing} Fetching them with git instead.")
  enable_language(C)
  _warpwise_fetch_checker_libraries()
else()
  message(FATAL_ERROR "${missing} Set WARPWISE_FETCH_LIBRARIES to ON to fetch them, or, for the headers alone, "
    "WARPWISE_BUILD_CHECKER to OFF (with pip: -C cmake.define.WARPWISE_BUILD_CHECKER=OFF).")
endif()
find_package(Threads REQUIRED)

# Only the toolkit's headers are needed, and pip brings them in NVIDIA's packages.
find_path(cuda_headers cuda.h PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13/include NO_DEFAULT_PATH NO_CACHE)
if(NOT cuda_headers)
  find_package(CUDAToolkit REQUIRED)
  set(cuda_headers ${CUDAToolkit_INCLUDE_DIRS})
endif()

# With its own copy, the checker runs beside whatever older C++ library a Python environment has loaded.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" WARPWISE_HAS_STATIC_CXX_LIBRARY)
if(WARPWISE_HAS_STATIC_CXX_LIBRARY)
  add_link_options(-static-libstdc++ -static-libgcc)
  add_compile_definitions(WARPWISE_HAS_STATIC_CXX_LIBRARY)
endif()

add_compile_options(-Wall -Wextra)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
add_compile_definitions(
  WARPWISE_VERSION="${PROJECT_VERSION}"
  WARPWISE_LOADER_FILE="../lib/warpwise/libwarpwise-loader.so"
  WARPWISE_ALIAS_FILE="libwarpwise-alias.so"
  WARPWISE_COMPILE_FILE="warpwise-compile"
  WARPWISE_RUNTIME_FILE="libwarpwise-runtime.so")

function(add_checker_part name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PUBLIC fmt::fmt-header-only)
endfunction()

add_checker_part(checker_ptx ptx)
target_link_libraries(checker_ptx PUBLIC checker_decompressors)

add_checker_part(checker_report report)
target_link_libraries(checker_report PRIVATE nlohmann_json::nlohmann_json)

add_checker_part(checker_machine machine)
target_link_libraries(checker_machine PUBLIC checker_ptx)
target_precompile_headers(checker_machine PRIVATE <algorithm> <cmath> <deque> <functional> <list> <map> <memory>
  <set> <string> <unordered_map> <vector> <fmt/core.h> machine/grid.hpp)
# A product must round where the PTX says that it does.
target_compile_options(checker_machine PRIVATE -ffp-contract=off -fno-math-errno)

add_checker_part(checker_host host)
target_link_libraries(checker_host PUBLIC Threads::Threads PRIVATE checker_disassembler)

add_checker_part(checker_analysis analysis)
target_link_libraries(checker_analysis PUBLIC checker_host checker_machine checker_report)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(part IN ITEMS checker_machine checker_analysis)
    target_compile_options(${part} PRIVATE -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  endforeach()
endif()

# It is given no CUDA header, as it must know neither interface.
add_checker_part(checker_device device)
target_link_libraries(checker_device PUBLIC checker_analysis checker_report Threads::Threads PRIVATE Eigen3::Eigen)

# One library stands for both libcudart and libcuda, so that the two share their devices.
include(api/generate_lists.cmake)
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS api/*.cpp)
add_library(warpwise-runtime MODULE ${runtime_sources})
target_include_directories(warpwise-runtime SYSTEM PRIVATE ${cuda_headers} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(warpwise-runtime PRIVATE checker_device ${CMAKE_DL_LIBS})
# Its threads and exit handlers outlive a library that unloads it.
target_link_options(warpwise-runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map,--exclude-libs=ALL,-Bsymbolic
  LINKER:-z,defs,-z,now,-z,nodelete)

# It has the runtime's versions and no code: see loader/runtime_link.hpp.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(warpwise-alias MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
add_library(checker_driver_name SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
set_target_properties(checker_driver_name PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_property(TARGET warpwise-alias PROPERTY SKIP_BUILD_RPATH ON)
target_link_libraries(warpwise-alias PRIVATE checker_driver_name)
target_link_options(warpwise-alias PRIVATE -nostdlib
  LINKER:--no-as-needed,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)

file(GLOB loader_sources CONFIGURE_DEPENDS loader/*.cpp)
add_library(warpwise-loader MODULE ${loader_sources})
target_include_directories(warpwise-loader SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(warpwise-loader PRIVATE -fno-exceptions)
target_link_libraries(warpwise-loader PRIVATE ${CMAKE_DL_LIBS})
target_link_options(warpwise-loader PRIVATE LINKER:--as-needed,--exclude-libs=ALL)

add_executable(warpwise-compile compilers/main.cpp)
target_link_libraries(warpwise-compile PRIVATE checker_ptx checker_report)
set_property(TARGET warpwise-compile PROPERTY RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

file(GLOB_RECURSE python_hooks CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} python/*.py python/*.txt python/METADATA)
foreach(file IN LISTS python_hooks)
  configure_file(${file} ${PROJECT_BINARY_DIR}/lib/warpwise/${file} COPYONLY)
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(warpwise-check ${cli_sources})
target_link_libraries(warpwise-check PRIVATE checker_report CLI11::CLI11 Threads::Threads)
add_dependencies(warpwise-check warpwise-runtime warpwise-alias warpwise-loader warpwise-compile)
# Their time goes into the headers that all their files share.
set_target_properties(checker_analysis checker_device checker_host checker_machine checker_ptx checker_report
  warpwise-check warpwise-runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
# Its weak definitions give way to the real ones only if those are in other objects.
set_property(SOURCE api/unsupported.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# A run spends almost none of its time in these, and they build in half the time with less optimisation.
foreach(part IN ITEMS checker_report warpwise-check warpwise-compile warpwise-runtime)
  target_compile_options(${part} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
add_executable(warpwise::check ALIAS warpwise-check)
set_property(TARGET warpwise-check PROPERTY EXPORT_NAME check)
