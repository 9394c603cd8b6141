#pragma once

#include "kernels/cuda/runtime/queue.h"
#include "tests/simulated_gpu/threads.h"

namespace simulated {

/// Few, so that kernels which size their grids by it have to loop even on small cases.
inline constexpr int kMultiprocessors = 8;

/// Runs a launch to its end, one thread at a time. Throws where a GPU would refuse it or hang.
void run_grid(const Call& call, const tally::cuda::LaunchShape& shape, void** arguments);

/// Compiles the generated kernels that have been asked for so far.
void compile_generated_kernels();

}  // namespace simulated
