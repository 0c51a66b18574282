# Writes the lists of entry points and errors that the sources include.

# A line of entry_points.txt is a name, and for the driver the version that cuGetProcAddress gives it from.
function(list_entry_points interface)
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${interface}/entry_points.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} names)
  list(TRANSFORM names REPLACE " " ", ")
  list(TRANSFORM names REPLACE "^(.+)$" "NAME(\\1)")
  list(JOIN names "\n" text)
  file(CONFIGURE OUTPUT ${interface}_names.inc CONTENT "${text}\n")
endfunction()

function(list_errors interface header pattern)
  find_file(path ${header} PATHS ${cuda_headers} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(enumerator "^ *(${pattern}) *= *([0-9]+).*")
  file(STRINGS ${path} errors REGEX "${enumerator}")
  list(TRANSFORM errors REPLACE "${enumerator}" "{\\2, \"\\1\"},")
  list(JOIN errors "\n" text)
  file(CONFIGURE OUTPUT ${interface}_errors.inc CONTENT "${text}\n")
endfunction()

list_entry_points(runtime)
list_entry_points(driver)
list_entry_points(nvml)
list_errors(runtime driver_types.h "cudaSuccess|cudaError[A-Za-z0-9]+")
list_errors(driver cuda.h "CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+")
