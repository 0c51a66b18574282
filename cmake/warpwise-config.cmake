include("${CMAKE_CURRENT_LIST_DIR}/warpwise-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/warpwise_add_test.cmake")
