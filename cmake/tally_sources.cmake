# Adds every source file below the folders to the target, so that a new op, kernel or model is one new file.
function(tally_add_sources target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# For code that runs once, as in recording and planning a graph: it then compiles a quarter faster.
function(tally_optimize_lightly)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder)
    file(GLOB_RECURSE sources ${folder}/*.cpp)
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

# Adds kernels, each of which is told the hash of its file: cached timings are keyed by it.
function(tally_add_kernels target folder)
  tally_add_sources(${target} ${folder})
  cmake_path(ABSOLUTE_PATH folder)
  file(GLOB_RECURSE sources ${folder}/*.cpp ${folder}/*.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  foreach(source IN LISTS sources)
    file(MD5 ${source} hash)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} APPEND
                 PROPERTY COMPILE_DEFINITIONS TALLY_SOURCE_HASH="${hash}")
  endforeach()
endfunction()
