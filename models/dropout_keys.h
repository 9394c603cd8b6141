#pragma once

#include "datasets/batch.h"
#include "engine/graph/graph.h"

// The keys of a model's Dropouts travel with its batch. Its sites are numbered from 0.

namespace tally {

/// For time-major rows of `samples` sequences. A key follows from the batch's `step`, its `samples_before`
/// and the position, so neither ranks nor padding change a draw.
void add_dropout_keys(Batch& batch, uint64_t seed, int64_t sites, int64_t samples, int64_t positions = 1);

/// The input that receives them.
Tensor dropout_keys(Graph& graph, int64_t site, int64_t rows);

}  // namespace tally
