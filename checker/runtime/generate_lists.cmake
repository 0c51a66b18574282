# Writes the two lists that the runtime includes.

set(entry_points ${CMAKE_CURRENT_LIST_DIR}/entry_points.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${entry_points})
file(STRINGS ${entry_points} names)
list(TRANSFORM names REPLACE "^(.+)$" "UNSUPPORTED(\\1)")
list(JOIN names "\n" text)
file(CONFIGURE OUTPUT entry_points.inc CONTENT "${text}\n")

find_file(DRIVER_TYPES_HEADER driver_types.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
set(enumerator "^ *(cudaSuccess|cudaError[A-Za-z0-9]+) *= *([0-9]+).*")
file(STRINGS ${DRIVER_TYPES_HEADER} errors REGEX "${enumerator}")
list(TRANSFORM errors REPLACE "${enumerator}" "{\\2, \"\\1\"},")
list(JOIN errors "\n" text)
file(CONFIGURE OUTPUT error_names.inc CONTENT "${text}\n")
