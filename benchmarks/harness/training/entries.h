#pragma once

#include "benchmarks/harness/result.h"
#include "models/workload.h"

// Results in the forms of DAWNBench and MLPerf. `author` is "NAME <EMAIL>", or empty.

namespace tally {

/// DAWNBench's JSON and TSV, and MLPerf's log.
void write_training_entries(const std::filesystem::path& folder, const Result& result, const Model& model,
                            const std::string& author);

/// DAWNBench's JSON.
void write_inference_entry(const std::filesystem::path& folder, const Result& result, const Model& model,
                           const std::string& author);

}  // namespace tally
