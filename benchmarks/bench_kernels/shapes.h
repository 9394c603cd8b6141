#pragma once

#include "benchmarks/bench_kernels/kernel_benchmarks.h"
#include "benchmarks/bench_kernels/shape_list.h"

namespace tally {

/// Adds the rows of a shape's forward kernel and both its gradients, or skipped rows that say why not.
/// They are recorded in `graph`, which must be empty and outlive the run.
void add_shape(KernelBenchmarks& benchmarks, const ListedShape& shape, Graph& graph, int64_t memory_limit);

}  // namespace tally
