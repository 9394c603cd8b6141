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

tally_add_plugin(tally_example_kernel ../examples/plugin/squared_norm.cpp)
tally_add_plugin(tally_test_kernels plugin/kernels.cpp)
add_dependencies(tally_tests tally_example_kernel tally_test_kernels bench_kernels)
install(TARGETS tally_example_kernel tally_test_kernels LIBRARY DESTINATION lib)
# Here these are only compiled and linted: a test builds the examples outside the tree, and scripts/fuzz the last.
add_library(tally_built_elsewhere OBJECT ../examples/model/lenet.cpp ../examples/model/fit_curve.cpp fuzz/parsers.cpp)
target_link_libraries(tally_built_elsewhere PRIVATE tally)
target_compile_options(tally_built_elsewhere PRIVATE -O0)
add_test(NAME Ranks.TrainTogetherOnTwoHostsOverTcp
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/two_hosts 1gbit train --model resnet9 --device cpu --deterministic
                 --set width=4,image_size=16,images=64 --batch-size 4 --epochs 2)
set_tests_properties(Ranks.TrainTogetherOnTwoHostsOverTcp PROPERTIES SKIP_RETURN_CODE 77
                     PASS_REGULAR_EXPRESSION "Best epoch.*2 nodes x 1" ENVIRONMENT TALLY_PROGRAM=$<TARGET_FILE:bench_train>)
add_test(NAME Package.BuildsTheExamplesOutsideTheTree
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DCXX=${CMAKE_CXX_COMPILER} -DNINJA=${CMAKE_MAKE_PROGRAM}
                 -DNVCC=${CMAKE_CUDA_COMPILER} -DCUDA_HOST=${CMAKE_CUDA_HOST_COMPILER}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/plugin/build_outside.cmake)

set_property(SOURCE benchmarks/ranks_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS TALLY_MPIRUN="${TALLY_MPIRUN}")
target_compile_definitions(tally_tests PRIVATE TALLY_HAS_CUDA=$<TARGET_EXISTS:tally_cuda>)
target_link_libraries(tally_tests PRIVATE $<TARGET_NAME_IF_EXISTS:tally_cuda>)
if(TARGET tally_cuda)
  add_subdirectory(simulated_gpu)
endif()
