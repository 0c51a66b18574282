# The folders are fixed, because warpwise-check finds its runtime and the headers from where it is.

include(CMakePackageConfigHelpers)
set(package_folder share/cmake/warpwise)

install(DIRECTORY include/warpwise DESTINATION include)
install(TARGETS warpwise EXPORT warpwise-targets)
if(TARGET warpwise-check)
  install(TARGETS warpwise-check EXPORT warpwise-targets DESTINATION bin)
  install(TARGETS warpwise-alias warpwise-compile warpwise-loader warpwise-runtime DESTINATION lib/warpwise)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/checker/python DESTINATION lib/warpwise PATTERN __pycache__ EXCLUDE)
endif()

# Every later release keeps a program working.
write_basic_package_version_file(warpwise-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(EXPORT warpwise-targets NAMESPACE warpwise:: DESTINATION ${package_folder})
install(FILES cmake/warpwise-config.cmake cmake/warpwise_add_test.cmake cmake/run_test.sh
  ${PROJECT_BINARY_DIR}/warpwise-config-version.cmake DESTINATION ${package_folder})
