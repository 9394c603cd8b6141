# Installs Tally into a folder with a space in its name, builds examples/plugin against that copy, and loads the result.
set(folder "${BUILD}/tests/outside the tree")
set(ENV{TALLY_CACHE} "${folder}/cache")
file(REMOVE_RECURSE "${folder}")

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} failed:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix "${folder}/tally")
if(NVCC)
  set(cuda -DCMAKE_CUDA_COMPILER=${NVCC} -DCMAKE_CUDA_HOST_COMPILER=${CUDA_HOST})
endif()
run(${CMAKE_COMMAND} -S "${folder}/tally/share/tally/examples/plugin" -B "${folder}/build" -G Ninja
    -DCMAKE_MAKE_PROGRAM=${NINJA} -DCMAKE_CXX_COMPILER=${CXX} "-DCMAKE_PREFIX_PATH=${folder}/tally" ${cuda})
run(${CMAKE_COMMAND} --build "${folder}/build")

set(bench_train "${folder}/tally/bin/bench_train")
run(${bench_train} check --device cpu --plugin "${folder}/build/libexample_cpu.so" --filter squared_norm/example)
if(NOT output MATCHES "checks passed")
  message(FATAL_ERROR "The CPU example was not checked:\n${output}")
endif()
if(NVCC)
  # Without a GPU, this much shows that it links and registers.
  run(${bench_train} list --device cpu --plugin "${folder}/build/libexample_cuda.so")
endif()
file(REMOVE_RECURSE "${folder}")
