#pragma once

#include "engine/core/process.h"

namespace tally {

/// The Python that has PyTorch and the other judges.
inline std::string baseline_python() { return find_python("TALLY_PYTHON", "baseline"); }

/// benchmarks/baselines/, or its installed copy.
inline std::filesystem::path baselines_directory() { return shared_directory("baselines"); }

}  // namespace tally
