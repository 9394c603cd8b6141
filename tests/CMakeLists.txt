find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(tally_tests)
tally_add_sources(tally_tests baselines benchmarks datasets engine kernels models support)
target_link_libraries(tally_tests PRIVATE tally nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main
                                          ${CMAKE_DL_LIBS})
if(TARGET tally_harness)
  target_link_libraries(tally_tests PRIVATE tally_harness)
endif()
if(TARGET bench_train)
  add_dependencies(tally_tests bench_train bench_kernels)
endif()
# Test bodies gain nothing from optimisation, and compile twice as fast without it.
target_compile_options(tally_tests PRIVATE -O0)
gtest_discover_tests(tally_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES ENVIRONMENT TALLY_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)

target_compile_definitions(tally_tests PRIVATE TALLY_HAS_CUDA=$<TARGET_EXISTS:tally_cuda>)
target_link_libraries(tally_tests PRIVATE $<TARGET_NAME_IF_EXISTS:tally_cuda>)
if(TARGET tally_cuda)
  add_subdirectory(simulated_gpu)
endif()
