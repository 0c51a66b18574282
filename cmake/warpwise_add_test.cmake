cmake_policy(VERSION 3.18...3.25)

# Sets <result> to the checker's path, or to nothing if there is none, and <target> to what builds it, if anything does.
function(_warpwise_find_checker result target)
  set(${result} "" PARENT_SCOPE)
  set(${target} "" PARENT_SCOPE)
  if(TARGET warpwise::check AND NOT WARPWISE_CHECKER)
    set(${result} $<TARGET_FILE:warpwise::check> PARENT_SCOPE)
    set(${target} warpwise::check PARENT_SCOPE)
    return()
  endif()

  find_program(WARPWISE_CHECKER warpwise-check DOC "What runs CUDA tests where there is no GPU")
  if(WARPWISE_CHECKER)
    set(${result} "${WARPWISE_CHECKER}" PARENT_SCOPE)
    return()
  endif()

  get_filename_component(source "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" DIRECTORY)
  set(missing "This warpwise was installed without WARPWISE_BUILD_CHECKER.")
  if(EXISTS "${source}/checker/CMakeLists.txt")
    include("${source}/cmake/checker_libraries.cmake")
    _warpwise_missing_checker_libraries(missing)
  endif()
  if(missing)
    message(STATUS "${missing} Without the checker, this test needs a GPU.")
    return()
  endif()

  # As a project of its own, it takes none of the caller's flags, build type or copies of its libraries.
  set(folder "${CMAKE_BINARY_DIR}/warpwise-check")
  if(NOT TARGET warpwise-check-build)
    include(ExternalProject)
    string(REPLACE ";" "|" prefixes "${CMAKE_PREFIX_PATH}")
    ExternalProject_Add(warpwise-check-build SOURCE_DIR "${source}" PREFIX "${folder}" BINARY_DIR "${folder}/build"
      LIST_SEPARATOR | CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DWARPWISE_BUILD_CHECKER=ON
      "-DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/.." "-DCMAKE_PREFIX_PATH=${prefixes}"
      BUILD_ALWAYS ON INSTALL_COMMAND "" EXCLUDE_FROM_ALL ON)
  endif()
  set(${result} "${folder}/build/bin/warpwise-check" PARENT_SCOPE)
  set(${target} warpwise-check-build PARENT_SCOPE)
endfunction()

# warpwise_add_test(<name> [[SOURCES] <file>...] [OPTIONS <of warpwise-check>...] [ARGUMENTS <word>...])
#
# Adds a test that runs the program <name> on the GPU if the machine that tests has one, and otherwise under
# warpwise-check. Without sources, <name> is an executable that you have added.
function(warpwise_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS;ARGUMENTS")
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "warpwise_add_test(${name}): add CUDA to the project's LANGUAGES first")
  endif()
  if(arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    add_executable(${name} ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  elseif(NOT TARGET ${name})
    message(FATAL_ERROR "warpwise_add_test(${name}): give it sources, or add an executable of that name first")
  endif()

  find_package(CUDAToolkit QUIET REQUIRED)
  # Not target_link_libraries, whose two signatures cannot be mixed on one target.
  set_property(TARGET ${name} APPEND PROPERTY LINK_LIBRARIES warpwise::warpwise CUDA::cudart)
  set_property(TARGET ${name} PROPERTY CUDA_RUNTIME_LIBRARY Shared)
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-lineinfo>
    $<$<COMPILE_LANG_AND_ID:CUDA,Clang>:--cuda-include-ptx=all -gline-tables-only>)

  _warpwise_find_checker(checker checker_target)
  if(checker_target)
    add_dependencies(${name} ${checker_target})
  endif()
  add_test(NAME ${name} COMMAND sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_test.sh"
    "${checker}" ${arg_OPTIONS} -- $<TARGET_FILE:${name}> ${arg_ARGUMENTS})
endfunction()
