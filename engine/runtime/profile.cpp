#include "engine/runtime/profile.h"

#include <algorithm>

namespace tally {

void Profile::add_run(std::span<const Node* const> nodes, std::span<const Kernel* const> kernels_used,
                      std::span<const TimeSpan> spans) {
  double counted_until = spans.empty() ? 0 : spans[0].start;
  for (size_t launch = 0; launch < spans.size(); ++launch) {
    const Node& node = *nodes[launch];
    const double end = std::max(spans[launch].end, counted_until);
    const double seconds = end - std::max(spans[launch].start, counted_until);
    Totals& totals =
        kernels[{std::string(node.op->name), kernels_used[launch]->variant->name, node.origin.layer}];
    ++totals.calls;
    totals.seconds += seconds;
    totals.flops += kernels_used[launch]->flops;
    totals.bytes += node.bytes();
    busy_seconds += seconds;
    phase_seconds[node.origin.phase] += end - counted_until;
    counted_until = end;
  }
}

}  // namespace tally
