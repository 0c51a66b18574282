# The libraries that warpwise-check is built with: the system's, or else from their own repositories.

# Sets <result> to what to tell someone who lacks one, or to nothing.
function(_warpwise_missing_checker_libraries result)
  set(headers zstd.h lz4.h fmt/core.h CLI/CLI.hpp nlohmann/json.hpp)
  set(packages libzstd-dev liblz4-dev libfmt-dev libcli11-dev nlohmann-json3-dev)
  set(missing "")
  foreach(header package IN ZIP_LISTS headers packages)
    set(_warpwise_header NOTFOUND)
    find_file(_warpwise_header ${header} NO_CACHE)
    if(NOT _warpwise_header)
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  if(missing)
    set(missing "warpwise-check needs these Debian packages, or your system's equivalents:${missing}.")
  endif()
  set(${result} "${missing}" PARENT_SCOPE)
endfunction()

function(_warpwise_find_checker_libraries)
  find_package(fmt REQUIRED)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
  find_library(LZ4_LIBRARY NAMES liblz4.a lz4 REQUIRED)
  add_library(checker_decompressors INTERFACE)
  target_link_libraries(checker_decompressors INTERFACE ${ZSTD_LIBRARY} ${LZ4_LIBRARY})
endfunction()

# Their own build files are not run: those would add to what is installed.
macro(_warpwise_fetch name repository tag)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository} GIT_TAG ${tag} GIT_SHALLOW ON
    GIT_SUBMODULES "" SOURCE_SUBDIR no-build)
  FetchContent_MakeAvailable(${name})
endmacro()

function(_warpwise_fetch_headers target name repository tag)
  _warpwise_fetch(${name} ${repository} ${tag})
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/include)
endfunction()

function(_warpwise_fetch_checker_libraries)
  include(FetchContent)
  _warpwise_fetch_headers(fmt::fmt-header-only fmt fmtlib/fmt 10.2.1)
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY)
  _warpwise_fetch_headers(CLI11::CLI11 cli11 CLIUtils/CLI11 v2.4.2)
  _warpwise_fetch_headers(nlohmann_json::nlohmann_json json nlohmann/json v3.11.3)

  _warpwise_fetch(zstd facebook/zstd v1.5.6)
  _warpwise_fetch(lz4 lz4/lz4 v1.10.0)
  file(GLOB sources ${zstd_SOURCE_DIR}/lib/common/*.c ${zstd_SOURCE_DIR}/lib/decompress/*.c ${lz4_SOURCE_DIR}/lib/lz4.c)
  # Both are also C++, so no C compiler is needed.
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  add_library(checker_decompressors STATIC ${sources})
  target_compile_definitions(checker_decompressors PRIVATE ZSTD_DISABLE_ASM)
  target_include_directories(checker_decompressors SYSTEM PUBLIC ${zstd_SOURCE_DIR}/lib ${lz4_SOURCE_DIR}/lib)
endfunction()
