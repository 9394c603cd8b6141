find_package(CLI11 REQUIRED)
find_package(benchmark REQUIRED)

# Runs in every build, but touches its output only when the commit has changed.
set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(tally_version
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${version_source} -P ${CMAKE_CURRENT_SOURCE_DIR}/write_version.cmake
  BYPRODUCTS ${version_source}
  VERBATIM)

add_library(tally_harness STATIC ${version_source})
tally_add_sources(tally_harness harness)
target_link_libraries(tally_harness PUBLIC tally PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

find_program(TALLY_MPIRUN mpirun REQUIRED)
set_property(SOURCE harness/ranks/launch.cpp APPEND PROPERTY COMPILE_DEFINITIONS TALLY_MPIRUN="${TALLY_MPIRUN}")

add_executable(bench_train)
tally_add_sources(bench_train bench_train)
target_link_libraries(bench_train PRIVATE tally_harness nlohmann_json::nlohmann_json)
add_dependencies(bench_train tally_mpi)
add_subdirectory(report)

add_executable(bench_kernels)
tally_add_sources(bench_kernels bench_kernels)
target_link_libraries(bench_kernels PRIVATE tally_harness benchmark::benchmark)

tally_optimize_lightly(.)
# These run once, and optimising their libraries' headers would double the time to build them.
file(GLOB_RECURSE seldom_run bench_train/*.cpp harness/*_json.cpp harness/baseline_*.cpp harness/pytorch_*.cpp
     harness/command_line.cpp harness/compare/*.cpp harness/training/checkpoint.cpp harness/training/entries.cpp)
set_source_files_properties(${seldom_run} PROPERTIES COMPILE_OPTIONS -O0)
