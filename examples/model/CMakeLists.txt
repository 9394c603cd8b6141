# A model outside Tally's tree. docs/adding-a-model.md says how to build and run it.
cmake_minimum_required(VERSION 4.4)
project(tally_model_example LANGUAGES CXX)

# Takes a built or installed Tally where CMake finds one, and otherwise builds it from the repository.
set(TALLY_REPOSITORY ${CMAKE_CURRENT_SOURCE_DIR}/../.. CACHE STRING "The git URL or path of Tally")
include(FetchContent)
FetchContent_Declare(tally GIT_REPOSITORY ${TALLY_REPOSITORY} GIT_TAG HEAD FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(tally)

tally_add_plugin(lenet lenet.cpp)

add_executable(fit_curve fit_curve.cpp)
target_link_libraries(fit_curve PRIVATE tally::tally)
