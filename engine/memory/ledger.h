#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/memory/planner.h"

namespace tally {

using BytesByCategory = std::array<int64_t, kCategoryCount>;

/// Who holds which bytes in the course of one step.
struct MemoryLedger {
  int64_t peak_bytes = 0;
  /// Both sum exactly to the peak.
  BytesByCategory at_peak{};
  std::map<std::string, int64_t> at_peak_by_layer;
  /// One entry a launch.
  std::vector<BytesByCategory> timeline;
};

/// `resident` is what is held for the whole step, outside the arena.
MemoryLedger make_ledger(std::span<const Block> blocks, std::span<const Allocation> resident);

}  // namespace tally
