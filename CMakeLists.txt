cmake_minimum_required(VERSION 4.4)
project(tally VERSION 0.1.0 LANGUAGES CXX)

option(TALLY_CUDA "Build the CUDA back end" OFF)
option(TALLY_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TALLY_WERROR "Treat warnings as errors" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Tally needs GCC 16, not ${CMAKE_CXX_COMPILER_VERSION}; scripts/build installs it")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# One search path for the build folder and the installed tree. CMake would pad a separate one with empty
# entries, which stand for the working directory.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

include(cmake/tally_sources.cmake)

# Designated initializers leave most fields at their defaults on purpose, and GCC takes every reference
# returned from a call with a temporary argument for a dangling one.
add_compile_options(
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-reference>"
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-fno-semantic-interposition>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${TALLY_WERROR}>>:-Werror>")

# A project that takes Tally in and names no build type must not get unoptimised kernels.
add_compile_options("$<$<CONFIG:>:-O2;-DNDEBUG>")

# A later package asks for the flag, so without this every file would be compiled anew after a second configure.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# One shared library, so that plug-ins and the CUDA module see the same registries as the programs.
add_library(tally SHARED)
add_library(tally::tally ALIAS tally)
target_include_directories(tally PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/tally>)
target_compile_features(tally INTERFACE cxx_std_23)
target_link_libraries(tally PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
tally_add_sources(tally engine models)
tally_optimize_lightly(engine/graph engine/nn engine/ops engine/passes models kernels/reference/cases)

add_subdirectory(kernels/reference)
add_subdirectory(kernels/cpu)
add_subdirectory(kernels/mpi)
add_subdirectory(datasets)
add_subdirectory(benchmarks)
if(TALLY_CUDA)
  add_subdirectory(kernels/cuda)
endif()
if(TALLY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/tally_install.cmake)
