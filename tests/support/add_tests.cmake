# The functions that add this project's own tests.

# Leaves only sm_90 in a list of architectures, unless every GPU is tested. Most of the tests' time goes into compiling for each.
function(keep_tested_architectures list_name)
  if(WARPWISE_SIMULATE AND NOT WARPWISE_TEST_EVERY_GPU AND "${${list_name}}" MATCHES "90")
    list(FILTER ${list_name} INCLUDE REGEX "^90")
    set(${list_name} ${${list_name}} PARENT_SCOPE)
  endif()
endfunction()

# Adds to a list of architectures those of `models` that can run the PTX of one of them, as PTX with no suffix runs on any later GPU.
function(add_models_that_run list_name models)
  set(portable ${${list_name}})
  list(FILTER portable INCLUDE REGEX "[0-9]$")
  list(TRANSFORM ${list_name} REPLACE "[af]$" "")
  foreach(model IN LISTS models)
    foreach(arch IN LISTS portable)
      if(arch LESS model)
        list(APPEND ${list_name} ${model})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES ${list_name})
  set(${list_name} ${${list_name}} PARENT_SCOPE)
endfunction()

# add_device_test(<name> <program> [ARCHITECTURES <arch>...] [ALSO_ON <arch>...] [OPTIONS <of warpwise-check>...] [ARGUMENTS <word>...])
# Runs a program in the simulator, once for each architecture, or else on the GPU. If every GPU is tested, it also runs on the
# models of ALSO_ON, with the PTX that it has. It runs so on those of the variable `models_for_every_test` too.
function(add_device_test name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARCHITECTURES;ALSO_ON;OPTIONS;ARGUMENTS")
  if(NOT WARPWISE_SIMULATE)
    add_test(NAME ${name} COMMAND ${program} ${arg_ARGUMENTS})
    return()
  endif()
  keep_tested_architectures(arg_ARCHITECTURES)
  set(models ${models_for_every_test})
  if(WARPWISE_TEST_EVERY_GPU)
    list(APPEND models ${arg_ALSO_ON})
  endif()
  add_models_that_run(arg_ARCHITECTURES "${models}")
  foreach(arch IN LISTS arg_ARCHITECTURES)
    add_test(NAME ${name}/sm_${arch}
      COMMAND warpwise-check --strict --arch ${arch} ${arg_OPTIONS} $<TARGET_FILE:${program}> ${arg_ARGUMENTS})
    set_tests_properties(${name}/sm_${arch} PROPERTIES ENVIRONMENT "GTEST_FILTER=-*_soak.*")
  endforeach()
endfunction()

# The program carries only PTX: ptxas is tested in codegen/.
function(add_kernel_test_program program source architectures)
  keep_tested_architectures(architectures)
  list(TRANSFORM architectures APPEND -virtual)
  warpwise_add_program(${program} SOURCES ${source} ARCHITECTURES ${architectures})
  target_link_libraries(${program} PRIVATE kernel_test_main)
  # What PyTorch builds its extensions with.
  target_compile_definitions(${program} PRIVATE __CUDA_NO_HALF_OPERATORS__ __CUDA_NO_HALF2_OPERATORS__
    __CUDA_NO_HALF_CONVERSIONS__ __CUDA_NO_BFLOAT16_CONVERSIONS__)
endfunction()

function(join_kernel_test program source architectures)
  if(NOT TARGET ${program})
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/join_tests.py)
    set(sources $<TARGET_PROPERTY:${program},JOINED_SOURCES>)
    add_custom_command(OUTPUT ${program}.cu COMMAND Python3::Interpreter ${script} ${program}.cu ${sources}
      DEPENDS ${script} ${sources} COMMAND_EXPAND_LISTS VERBATIM)
    add_kernel_test_program(${program} ${CMAKE_CURRENT_BINARY_DIR}/${program}.cu "${architectures}")
  endif()
  set_property(TARGET ${program} APPEND PROPERTY JOINED_SOURCES ${source})
endfunction()

# add_kernel_test(<source> [JOIN <group>] [ARCHITECTURES <arch>...] [ALSO_ON <arch>...] [OPTIONS <of warpwise-check>...] [FLAGS <of nvcc>...])
# A GoogleTest program that launches kernels. Under WARPWISE_JOIN_TESTS, the sources that have the same group,
# architectures and flags are compiled as one program. Each still runs as a test of its own.
function(add_kernel_test source)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "JOIN" "ARCHITECTURES;ALSO_ON;OPTIONS;FLAGS")
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/tests ${source})
  string(REGEX REPLACE "_test\\.cu$" "" name ${name})
  if(NOT arg_ARCHITECTURES)
    set(arg_ARCHITECTURES ${WARPWISE_ARCHITECTURES})
  endif()
  if(WARPWISE_JOIN_TESTS AND arg_JOIN)
    string(MAKE_C_IDENTIFIER "${arg_JOIN}_${arg_ARCHITECTURES}${arg_FLAGS}_tests" program)
    join_kernel_test(${program} ${source} "${arg_ARCHITECTURES}")
    set(arguments --only-from ${source})
  else()
    string(MAKE_C_IDENTIFIER ${name}_test program)
    add_kernel_test_program(${program} ${source} "${arg_ARCHITECTURES}")
    set(arguments "")
  endif()
  target_compile_options(${program} PRIVATE ${arg_FLAGS})
  add_device_test(${name} ${program} ARCHITECTURES ${arg_ARCHITECTURES} ALSO_ON ${arg_ALSO_ON}
    OPTIONS ${arg_OPTIONS} ARGUMENTS ${arguments})
  # For the caller to link more libraries to.
  set(kernel_test_program ${program} PARENT_SCOPE)
endfunction()

# A Python test. It finds nvcc in NVCC, and may import from support/.
function(add_script_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "NVCC=${CMAKE_CUDA_COMPILER};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support;PYTHONDONTWRITEBYTECODE=1")
  if(NOT WARPWISE_TEST_EVERY_GPU)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT WARPWISE_ONLY_TARGET=90)
  endif()
endfunction()
