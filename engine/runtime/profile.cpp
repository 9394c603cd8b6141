#include "engine/runtime/profile.h"

#include <algorithm>

#include "engine/core/stopwatch.h"
#include "engine/ops/collectives.h"
#include "engine/runtime/program.h"

namespace tally {

void Profile::add_run(const Program& program, std::vector<std::optional<TimeSpan>> spans) {
  const Stopwatch bookkeeping;
  std::optional<double> counted_until;
  for (size_t launch = 0; launch < spans.size(); ++launch) {
    if (!spans[launch]) continue;
    const Node& node = *program.plan().launches[launch].node;
    const Kernel& kernel = program.kernel(launch);
    auto& [start, end] = *spans[launch];
    const double before = counted_until.value_or(start);
    start = std::max(start, before);
    counted_until = end = std::max(end, before);

    Totals& totals = kernels[{std::string(node.op->name), kernel.variant->name, node.origin.layer}];
    ++totals.calls;
    totals.seconds += end - start;
    totals.flops += kernel.flops;
    totals.bytes += node.bytes();
    phase_seconds[node.origin.phase] += end - before;
    if (is_collective(node)) {
      note_exchange(node);
    } else {
      busy_seconds += end - start;
      working_seconds += end - before;
    }
  }
  if (on_run) on_run(program, spans);
  bookkeeping_seconds += bookkeeping.seconds();
}

void Profile::note_exchange(const Node& collective) {
  if (collective.is(kFinishSum)) {
    exchanges[started_.at(collective.as<SumAttributes>().slot)].needed_seconds = working_seconds;
    return;
  }
  double bytes = 0;
  for (const Tensor& input : exchanged_by(collective)) bytes += static_cast<double>(input.type().bytes());
  if (collective.is(kStartSum)) started_[collective.as<SumAttributes>().slot] = exchanges.size();
  exchanges.push_back({collective.is(kStartSum), bytes, working_seconds, working_seconds});
}

}  // namespace tally
