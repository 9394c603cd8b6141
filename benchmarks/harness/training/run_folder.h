#pragma once

// The files of `train --out`, besides the model's outputs.

namespace tally {

inline constexpr const char* kCheckpointFile = "checkpoint.safetensors";
inline constexpr const char* kWeightsFile = "weights.safetensors";
inline constexpr const char* kResultFile = "result.json";
/// Of `--runs`, beside a folder for each seed.
inline constexpr const char* kRunsFile = "runs.json";
inline constexpr const char* kSeedPrefix = "seed-";
inline constexpr const char* kDawnbenchEntry = "dawnbench.json";
inline constexpr const char* kDawnbenchTable = "dawnbench.tsv";
inline constexpr const char* kMlperfLog = "mlperf.log";

/// In the metadata of weights.
inline constexpr const char* kTrainedBy = "trained by";
inline constexpr const char* kHoldout = "holdout";

}  // namespace tally
