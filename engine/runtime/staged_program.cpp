#include "engine/runtime/staged_program.h"

#include <algorithm>

namespace tally {
namespace {

/// How many launches, and how many bytes of input, come before a pause.
struct Cut {
  int launches = 0;
  int64_t input_bytes = 0;
};

bool touches(const std::vector<Location>& locations, const Port& port) {
  return std::ranges::any_of(locations, [&](const Location& location) {
    const int64_t within = location.offset - port.location.offset;
    return location.variable == nullptr && within >= 0 && within < port.type.bytes();
  });
}

Cut cut_at(const Plan& plan, const Pause& pause) {
  Cut cut{0, pause.next_input.empty() ? plan.input_bytes : plan.inputs.at(pause.next_input).staged_offset};
  for (int index = 0; index < std::ssize(plan.launches); ++index) {
    const PlannedLaunch& launch = plan.launches[index];
    if (launch.node->origin.phase >= Phase::communication) break;
    // An output's memory may have had other uses before, but has none after.
    if (pause.output.empty() || touches(launch.outputs, plan.outputs.at(pause.output)))
      cut.launches = index + 1;
  }
  return cut;
}

/// The part of `whole` between two cuts, at the same addresses.
Plan part_of(const Plan& whole, const Cut& begin, const Cut& end) {
  require(begin.launches < end.launches && begin.input_bytes <= end.input_bytes,
          "the pauses are out of order");
  // A debug run poisons this much before it starts, which only the first stage may do.
  const int64_t arena_bytes = begin.launches == 0 ? whole.arena_bytes : 0;
  Plan part{.graph = Graph(),
            .launches = {whole.launches.begin() + begin.launches, whole.launches.begin() + end.launches},
            .blocks = whole.blocks,
            .arena_bytes = arena_bytes,
            .input_offset = whole.input_offset + begin.input_bytes,
            .input_bytes = end.input_bytes - begin.input_bytes};
  for (Block& block : part.blocks) {
    const bool is_used = block.first < end.launches && block.last >= begin.launches;
    block.last = is_used ? std::min(block.last, end.launches) - begin.launches : -1;
    block.first = std::clamp(block.first, begin.launches, end.launches - 1) - begin.launches;
  }
  for (auto [name, port] : whole.inputs) {
    if (port.staged_offset < begin.input_bytes || port.staged_offset >= end.input_bytes) continue;
    const auto reader = std::ranges::find_if(
        whole.launches, [&](const PlannedLaunch& one) { return touches(one.inputs, port); });
    require(reader - whole.launches.begin() >= begin.launches, "input '{}' is read before its stage", name);
    port.staged_offset -= begin.input_bytes;
    part.inputs.emplace(name, port);
  }
  return part;
}

}  // namespace

StagedProgram::StagedProgram(Runtime& runtime, const Graph& graph, const std::vector<Pause>& pauses)
    : whole_(runtime.compile(graph)) {
  const Plan& plan = whole_->plan();
  Cut done;
  const auto add_stage = [&](const Cut& end, std::map<std::string, Port> outputs) {
    Plan part = part_of(plan, std::exchange(done, end), end);
    part.outputs = std::move(outputs);
    stages_.push_back(std::make_unique<Program>(runtime, std::move(part), 0));
  };
  for (const Pause& pause : pauses) {
    const auto [first, last] = plan.outputs.equal_range(pause.output);
    add_stage(cut_at(plan, pause), {first, last});
  }
  add_stage({static_cast<int>(plan.launches.size()), plan.input_bytes}, plan.outputs);
}

}  // namespace tally
