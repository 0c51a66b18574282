# How this project builds its own CUDA programs.

# Device code is always optimised. Optimising the tests' host code would take longer than they run.
set(CMAKE_CUDA_FLAGS_RELEASE "-DNDEBUG" CACHE STRING "")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

set(default_architectures 75 80 90)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND default_architectures 100)
endif()
set(WARPWISE_ARCHITECTURES "${default_architectures}" CACHE STRING "Targets of the demo and the tests")

# warpwise_add_program(<name> SOURCES <file>... ARCHITECTURES <architecture>...)
function(warpwise_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;ARCHITECTURES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE warpwise::warpwise CUDA::cudart)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${arg_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY Shared)
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>
    $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo -Xcompiler=-Wall,-Wextra>)
endfunction()
