if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90a-real 90-virtual)
endif()
enable_language(CUDA)
# nvcc's host compiler is an older one, whose libraries must not take the place of ours.
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES INCLUDE REGEX "/targets/")
find_package(CUDAToolkit 13 REQUIRED)

# CUDNN_ROOT and NCCL_ROOT name installations outside the toolkit and the system's folders.
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS}
          PATHS /usr/include PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS}
          PATHS /usr/include PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu REQUIRED)
set(nvidia_folders ${CUDNN_ROOT} ${NCCL_ROOT})
list(TRANSFORM nvidia_folders APPEND /lib)
list(APPEND nvidia_folders ${CUDAToolkit_LIBRARY_DIR})
list(JOIN nvidia_folders : nvidia_folders)

# A folder with cuDNN's and NCCL's headers alone: beside them there may be those of another C library.
file(GLOB cudnn_headers ${CUDNN_INCLUDE_DIR}/cudnn*.h)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cudnn)
foreach(header IN LISTS cudnn_headers ITEMS ${NCCL_INCLUDE_DIR}/nccl.h)
  cmake_path(GET header FILENAME name)
  file(CREATE_LINK ${header} ${CMAKE_CURRENT_BINARY_DIR}/cudnn/${name} SYMBOLIC)
endforeach()

# "native" would give Hopper plain sm_90, which lacks its matrix instructions.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL "native")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(TRANSFORM architectures REPLACE "^90a?(-real)?$" "90a-real")

# Generated kernels start with the same header as compiled ones.
file(READ basics.cuh basics)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS basics.cuh)
file(CONFIGURE OUTPUT basics_text.inc CONTENT "R\"cuda(@basics@)cuda\"\n" @ONLY)

# NVIDIA's shared libraries are opened at run time, so the module links against none of them.
add_library(tally_cuda SHARED)
tally_add_kernels(tally_cuda .)
target_link_libraries(tally_cuda PUBLIC tally PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(tally_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(tally_cuda SYSTEM PRIVATE ${CUDAToolkit_CUPTI_INCLUDE_DIR}
                                                     ${CMAKE_CURRENT_BINARY_DIR}/cudnn)
target_compile_definitions(tally_cuda PRIVATE TALLY_HAS_SM90A=$<IN_LIST:90a-real,${architectures}>)
set_property(SOURCE runtime/libraries.cpp APPEND
             PROPERTY COMPILE_DEFINITIONS TALLY_NVIDIA_FOLDERS="${nvidia_folders}")
set_target_properties(tally_cuda PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES "${architectures}")
target_compile_options(tally_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo;-Xptxas=-warn-spills;--diag-suppress=128>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TALLY_WERROR}>>:--Werror=all-warnings;-Xptxas=-Werror>")

# Other architectures compile the Hopper kernels as empty ones, which leaves their helpers unused.
set_source_files_properties(step_variants.cu convolution_hopper.cu convolution_hopper_filter.cu
                            PROPERTIES COMPILE_OPTIONS --diag-suppress=177)

install(TARGETS tally_cuda EXPORT tally LIBRARY DESTINATION lib)
