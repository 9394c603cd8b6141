# Kernel variants outside Tally's tree. docs/writing-a-kernel.md says how to build and try them.
cmake_minimum_required(VERSION 4.4)
project(tally_example LANGUAGES CXX)

find_package(tally REQUIRED)
tally_add_plugin(example_cpu squared_norm.cpp)

if(TARGET tally::tally_cuda)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  endif()
  enable_language(CUDA)
  tally_add_plugin(example_cuda squared_norm.cu)
endif()
