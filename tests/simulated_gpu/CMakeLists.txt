# Our CUDA kernels compiled as C++, as a module that the tests can take for a GPU. See docs/install.md.

find_package(CUDAToolkit 13 REQUIRED)
set(copies ${CMAKE_CURRENT_BINARY_DIR}/copies)

# Copies a file with C++ in place of what only nvcc accepts, and gives the new text.
function(copy_for_host source target)
  file(READ ${PROJECT_SOURCE_DIR}/${source} text)
  string(REPLACE "__shared__ __align__(1024)" "__shared__" text "${text}")
  string(REGEX REPLACE "extern __shared__ ([A-Za-z0-9_:]+) ([a-z_]+)\\[\\];"
                       "auto* \\2 = static_cast<\\1*>(::simulated::dynamic_shared_memory());" text "${text}")
  string(REGEX REPLACE "asm\\(\"cvt.rn.bf16.f32[^\n]*" "stored.bits = ::simulated::to_bf16(value);" text "${text}")
  string(REGEX REPLACE "asm\\(\"tanh.approx.f32[^\n]*" "x = tanhf(x);" text "${text}")
  string(REGEX REPLACE "#if __CUDA_ARCH__ >= 900\n *asm volatile\\(\"griddepcontrol.wait[^\n]*"
                       "#if 1\n::simulated::note_wait();" text "${text}")
  string(REPLACE "launch(reinterpret_cast<const void*>(kernel), shape, addresses.data());"
                 "launch(::simulated::Call(kernel).self(), shape, addresses.data());" text "${text}")
  string(REPLACE "\"cuda\"" "\"simulated\"" text "${text}")
  file(WRITE ${copies}/draft.txt "#line 1 \"${source}\"\n${text}")
  file(COPY_FILE ${copies}/draft.txt ${copies}/${target} ONLY_IF_DIFFERENT)
  set(text "${text}" PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${copies}/kernels/cuda/runtime)
file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cuh)
# toolkit/ has these.
list(FILTER headers EXCLUDE REGEX "/(hopper|warp_product).cuh$")
foreach(header IN LISTS headers ITEMS kernels/cuda/runtime/queue.h)
  copy_for_host(${header} ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  if(header MATCHES "/basics.cuh$")
    file(CONFIGURE OUTPUT ${copies}/basics_text.inc CONTENT "R\"cuda(@text@)cuda\"\n" @ONLY)
  endif()
endforeach()

# Every file of kernels but those that call cuBLASLt or cuDNN, or use clusters.
file(GLOB sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu
     ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cpp)
foreach(source IN LISTS sources)
  file(STRINGS ${PROJECT_SOURCE_DIR}/${source} needs_gpu REGEX "^#include.*(cublasLt|cudnn|step_product)")
  if(NOT needs_gpu)
    copy_for_host(${source} ${source}.cpp)
    list(APPEND kernels ${copies}/${source}.cpp)
  endif()
endforeach()

add_library(tally_simulated_gpu MODULE device.cpp generated_kernels.cpp grid.cpp hopper.cpp ${kernels})
target_include_directories(tally_simulated_gpu BEFORE PRIVATE ${copies} toolkit)
target_include_directories(tally_simulated_gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(tally_simulated_gpu PRIVATE TALLY_SOURCE_HASH="simulated" TALLY_HAS_SM90A=1)
target_link_libraries(tally_simulated_gpu PRIVATE tally ${CMAKE_DL_LIBS})

set(language ${CMAKE_CURRENT_SOURCE_DIR}/language.h)
set(checks -fsanitize=alignment,bounds,signed-integer-overflow -fno-sanitize-recover=all)
# AddressSanitizer cannot follow the switches between stacks.
target_compile_options(tally_simulated_gpu PRIVATE -fno-sanitize=address)
# The copy of queue.h relies on it.
target_compile_options(tally_simulated_gpu PRIVATE -include tests/simulated_gpu/threads.h)
set_source_files_properties(${kernels} PROPERTIES
                            COMPILE_OPTIONS "-include;${language};-O0;-w;-Wno-psabi;-fno-strict-aliasing;${checks}")
set_source_files_properties(hopper.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(device.cpp generated_kernels.cpp PROPERTIES COMPILE_OPTIONS -O0)
list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
set_property(SOURCE generated_kernels.cpp PROPERTY COMPILE_DEFINITIONS TALLY_COMPILER="${CMAKE_CXX_COMPILER}"
             TALLY_LANGUAGE="${language}" TALLY_TOOLKIT_HEADERS="${toolkit_headers}")
# The tests also link the real back end, whose functions have the same names.
target_link_options(tally_simulated_gpu PRIVATE ${checks} LINKER:-Bsymbolic LINKER:--no-undefined)

# The tests of single ops. Those that train whole models would take minutes.
set(suites Variants BatchNorms Pooling Ctc Dropping SampleNorm Programs)
list(TRANSFORM suites REPLACE ".+" "On/\\0.*/Cuda")
list(JOIN suites : filter)
add_test(NAME SimulatedGpu COMMAND tally_tests --gtest_filter=${filter}:*EveryModelOnCuda*-*Tf32* --gtest_brief=1)
set_tests_properties(SimulatedGpu PROPERTIES ENVIRONMENT
                     "TALLY_TEST_SIMULATED_GPU=1;TALLY_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache")
