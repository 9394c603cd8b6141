# The installed tree, which can be moved, and its archive. A build folder has the same layout.

set(baselines ${PROJECT_SOURCE_DIR}/benchmarks/baselines)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tally)
file(CREATE_LINK ${baselines} ${PROJECT_BINARY_DIR}/share/tally/baselines SYMBOLIC)
install(DIRECTORY ${baselines} DESTINATION share/tally PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/gpu_check DESTINATION scripts)
install(FILES LICENSE DESTINATION .)

set(targets bench_train bench_kernels)
if(TALLY_TESTS)
  list(APPEND targets tally_tests)
endif()
install(TARGETS tally EXPORT tally RUNTIME_DEPENDENCY_SET libraries LIBRARY DESTINATION lib)
install(TARGETS ${targets} RUNTIME_DEPENDENCY_SET libraries RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

# find_package(tally), in both trees.
set(package lib/cmake/tally)
configure_file(cmake/tallyConfig.cmake.in ${package}/tallyConfig.cmake @ONLY)
configure_file(cmake/tally_sources.cmake ${package}/ COPYONLY)
export(EXPORT tally NAMESPACE tally:: FILE ${package}/tallyTargets.cmake)
install(EXPORT tally NAMESPACE tally:: FILE tallyTargets.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/${package}/tallyConfig.cmake cmake/tally_sources.cmake DESTINATION ${package})
install(DIRECTORY engine kernels datasets models DESTINATION include/tally
        FILES_MATCHING PATTERN *.h PATTERN *.cuh PATTERN *.inc PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples DESTINATION share/tally)

install(CODE "cmake_policy(SET CMP0207 NEW)")
# The system's libraries are the other machine's own. NVIDIA's are opened at run time, and never show up here.
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread)\\.so" POST_EXCLUDE_REGEXES "^/(usr/)?lib")

# `--strip` covers our own targets alone, and the libraries' symbols are most of their size.
install(CODE "set(strip \"${CMAKE_STRIP}\")")
install(CODE [[
  if(CMAKE_INSTALL_DO_STRIP)
    foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
      if(file MATCHES "\\.so[.0-9]*$" AND NOT IS_SYMLINK "$ENV{DESTDIR}${file}")
        execute_process(COMMAND "${strip}" --strip-unneeded "$ENV{DESTDIR}${file}" COMMAND_ERROR_IS_FATAL ANY)
      endif()
    endforeach()
  endif()
]])

set(CPACK_GENERATOR TXZ)
set(CPACK_THREADS 0)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME tally-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
