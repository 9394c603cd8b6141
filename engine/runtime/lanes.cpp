#include "engine/runtime/lanes.h"

#include <algorithm>
#include <array>

#include "engine/graph/rewrite.h"
#include "engine/ops/collectives.h"
#include "engine/ops/recurrence.h"

namespace tally {
namespace {

// A recent GPU, roughly.
constexpr double kFlopsASecond = 4e14, kBytesASecond = 2.5e12;
constexpr double kLaunchSeconds = 3e-6;

double estimated_seconds(const Node& node) {
  return kLaunchSeconds + std::max(node.flops() / kFlopsASecond, node.bytes() / kBytesASecond);
}

/// A recurrence's blocks wait for each other, so two of them side by side could both wait for ever.
bool needs_first_lane(const Node& node) {
  return is_collective(node) || node.is(kRecurrence) || node.is(kRecurrenceGrad);
}

/// The updates, and the few steps by which a weight's gradient gets to its update.
std::vector<bool> find_unhurried(const Plan& plan, const std::vector<std::vector<int>>& producers) {
  constexpr int kMostSteps = 4;
  std::vector<int> steps_after(producers.size());
  std::vector<bool> unhurried(producers.size());
  for (auto launch = std::ssize(producers) - 1; launch >= 0; --launch) {
    const Phase phase = plan.launches[launch].node->origin.phase;
    unhurried[launch] = phase >= Phase::backward && steps_after[launch] < kMostSteps;
    if (phase > Phase::backward) continue;
    for (const int producer : producers[launch])
      steps_after[producer] = std::max(steps_after[producer], steps_after[launch] + 1);
  }
  return unhurried;
}

/// The bytes that a launch reads or writes.
class Footprint {
 public:
  Footprint(const PlannedLaunch& launch, const Operands& operands) {
    const Node& node = *launch.node;
    for (size_t input = 0; input < node.inputs.size(); ++input)
      reads_.emplace_back(operands.inputs[input], node.inputs[input].type().bytes());
    for (size_t output = 0; output < node.types.size(); ++output)
      writes_.emplace_back(operands.outputs[output], node.types[output].bytes());
    for (const int input : node.updated_inputs()) writes_.push_back(reads_[input]);
    if (launch.workspace_bytes > 0) writes_.emplace_back(operands.workspace, launch.workspace_bytes);
  }

  bool writes_input_of(const Footprint& other, size_t input) const { return writes(other.reads_[input]); }

  bool conflicts_with(const Footprint& other) const {
    return writes_any(other.reads_) || writes_any(other.writes_) || other.writes_any(reads_);
  }

 private:
  struct Range {
    uintptr_t begin, end;
    Range(const void* address, int64_t bytes)
        : begin(reinterpret_cast<uintptr_t>(address)), end(begin + bytes) {}
  };

  bool writes(const Range& range) const {
    return std::ranges::any_of(
        writes_, [&](const Range& own) { return own.begin < range.end && range.begin < own.end; });
  }
  bool writes_any(const std::vector<Range>& ranges) const {
    return std::ranges::any_of(ranges, [&](const Range& range) { return writes(range); });
  }

  std::vector<Range> reads_, writes_;
};

}  // namespace

void assign_lanes(Plan& plan, const std::vector<std::vector<int>>& producers) {
  // Waiting for another lane takes longer than following in the same one.
  constexpr double kSwitchSeconds = 4e-6;
  const std::vector<bool> unhurried = find_unhurried(plan, producers);
  const std::vector<bool> independent = find_input_independent(plan.graph);
  std::array<double, kLaneCount> free_from{};
  std::vector<double> ends;
  for (PlannedLaunch& launch : plan.launches) {
    const size_t index = ends.size();
    const auto start_in = [&](int lane) {
      double start = free_from.at(lane);
      for (const int producer : producers[index])
        start = std::max(start, ends[producer] + (plan.launches[producer].lane != lane ? kSwitchSeconds : 0));
      return start;
    };
    // Inputs are taken in order, as they would be if each came from the result before, like a game's screens.
    const bool takes_inputs = producers[index].empty() && !independent[launch.node->id];
    if (takes_inputs || needs_first_lane(*launch.node)) {
      launch.lane = 0;
    } else if (unhurried[index]) {
      launch.lane = kSlowLane;
    } else {
      for (int lane = 1; lane < kSlowLane; ++lane) {
        if (start_in(lane) < start_in(launch.lane)) launch.lane = lane;
      }
    }
    free_from.at(launch.lane) = ends.emplace_back(start_in(launch.lane) + estimated_seconds(*launch.node));
  }
}

std::vector<int> overlap_horizons(const Plan& plan) {
  // This bounds the extra memory too, by what can be written in that time.
  constexpr double kOverlapSeconds = 120e-6;
  std::vector<double> ends;
  ends.reserve(plan.launches.size());
  double end = 0;
  for (const PlannedLaunch& launch : plan.launches) ends.push_back(end += estimated_seconds(*launch.node));
  std::vector<int> horizons;
  horizons.reserve(ends.size());
  for (const double own : ends)
    horizons.push_back(
        static_cast<int>(std::ranges::upper_bound(ends, own + kOverlapSeconds) - ends.begin()) - 1);
  return horizons;
}

void order_launches(const Plan& plan, std::span<BoundLaunch> launches) {
  // How many launches of each lane are known to have ended.
  using Progress = std::array<size_t, kLaneCount>;
  std::array<std::vector<int>, kLaneCount> members;
  std::vector<Progress> at_end;
  std::vector<Footprint> footprints;
  for (int index = 0; index < std::ssize(launches); ++index) {
    BoundLaunch& launch = launches[index];
    launch.lane = plan.launches[index].lane;
    const Footprint& own = footprints.emplace_back(plan.launches[index], launch.operands);
    std::vector<int>& neighbours = members.at(launch.lane);
    Progress known = neighbours.empty() ? Progress{} : at_end[neighbours.back()];
    for (int lane = 0; lane < kLaneCount; ++lane) {
      for (size_t place = members.at(lane).size(); place > known.at(lane); --place) {
        const int other = members.at(lane)[place - 1];
        if (!own.conflicts_with(footprints[other])) continue;
        launch.waits.push_back(index - other);
        std::ranges::transform(known, at_end[other], known.begin(), std::ranges::max);
      }
    }
    for (size_t input = 0; input < launch.operands.inputs.size(); ++input) {
      launch.operands.settled.push_back(!neighbours.empty() && launch.waits.empty() &&
                                        !footprints[neighbours.back()].writes_input_of(own, input) &&
                                        !footprints[index - 1].writes_input_of(own, input));
    }
    neighbours.push_back(index);
    known.at(launch.lane) = neighbours.size();
    at_end.push_back(known);
  }
}

}  // namespace tally
