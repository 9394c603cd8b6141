#include "engine/memory/ledger.h"

#include <algorithm>
#include <numeric>

namespace tally {

MemoryLedger make_ledger(std::span<const Block> blocks, std::span<const Allocation> resident) {
  MemoryLedger ledger;
  BytesByCategory held{};
  for (const Allocation& allocation : resident) {
    held.at(static_cast<size_t>(allocation.category)) += allocation.bytes;
    ledger.at_peak_by_layer[allocation.layer] += allocation.bytes;
  }
  ledger.timeline.assign(blocks.empty() ? 1 : std::ranges::max(blocks, {}, &Block::last).last + 1, held);
  for (const Block& block : blocks) {
    for (int launch = block.first; launch <= block.last; ++launch) {
      ledger.timeline[launch].at(static_cast<size_t>(block.category)) += block.bytes;
    }
  }

  const auto total = [](const BytesByCategory& bytes) { return std::reduce(bytes.begin(), bytes.end()); };
  const auto peak = std::ranges::max_element(ledger.timeline, {}, total);
  ledger.at_peak = *peak;
  ledger.peak_bytes = total(*peak);
  const auto launch = peak - ledger.timeline.begin();
  for (const Block& block : blocks) {
    if (block.first <= launch && launch <= block.last) ledger.at_peak_by_layer[block.layer] += block.bytes;
  }
  return ledger;
}

}  // namespace tally
