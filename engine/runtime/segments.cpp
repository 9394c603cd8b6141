#include "engine/runtime/segments.h"

#include "engine/core/stopwatch.h"
#include "engine/core/timeline.h"
#include "engine/ops/batch_norm.h"
#include "engine/ops/collectives.h"

namespace tally {
namespace {

/// A launch that is made anew each time.
class Uncaptured final : public Replay {
 public:
  Uncaptured(Device& device, BoundLaunch bound) : device_(device), bound_(std::move(bound)) {}

  void enqueue() override { bound_.launch(bound_.operands); }

  std::vector<TimeSpan> profile() override {
    const Stopwatch watch;
    enqueue();
    device_.synchronize();
    return {{0, watch.seconds()}};
  }

 private:
  Device& device_;
  BoundLaunch bound_;
};

bool is_for_update(const Node& node) {
  return node.origin.phase >= Phase::communication && !node.is(kTrackMoments);
}

}  // namespace

Kernel collective_kernel(const Node& node, Device& device, Communicator* communicator) {
  static const Variant kCollective{.name = "collective"};
  constexpr int kSharingSlot = -1;
  require(communicator != nullptr, "this Runtime exchanges gradients, so it needs a communicator");
  Collective collective{node.inputs[0].dtype()};
  const bool shares = node.is(kShareVariables);
  for (size_t input = 0; input < exchanged_by(node).size(); ++input) {
    collective.pieces.push_back({nullptr, node.inputs[input].type().count(),
                                 shares ? node.as<SharingAttributes>().owners[input] : Collective::kSummed});
  }
  return {&kCollective, 0,
          [&device, communicator, collective, slot = shares ? kSharingSlot : node.as<SumAttributes>().slot,
           starts = !node.is(kFinishSum), finishes = !node.is(kStartSum)](const Operands& operands) {
            if (starts) {
              Collective bound = collective;
              for (size_t input = 0; input < bound.pieces.size(); ++input)
                bound.pieces[input].data = operands.inputs[input];
              communicator->start(device, slot, std::move(bound));
            }
            if (finishes) communicator->finish(device, slot);
          }};
}

Segments::Segments(Device& device, std::span<const Node* const> nodes, std::vector<BoundLaunch> launches,
                   bool accumulates)
    : launch_count_(nodes.size()) {
  const auto may_be_skipped = [&](size_t index) { return accumulates && is_for_update(*nodes[index]); };
  for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
    end = first + 1;
    if (is_collective(*nodes[first])) {
      segments_.push_back(
          {first, accumulates, std::make_unique<Uncaptured>(device, std::move(launches[first]))});
      continue;
    }
    while (end < nodes.size() && !is_collective(*nodes[end]) && may_be_skipped(end) == may_be_skipped(first))
      ++end;
    const auto from = std::make_move_iterator(launches.begin());
    segments_.push_back({first, may_be_skipped(first), device.capture({from + first, from + end})});
  }
}

void Segments::enqueue(bool updates) {
  for (const Segment& segment : segments_) {
    if (updates || !segment.is_for_update) segment.replay->enqueue();
  }
}

std::vector<std::optional<TimeSpan>> Segments::profile(bool updates) {
  std::vector<std::optional<TimeSpan>> spans(launch_count_);
  // End to end, since what lies between two segments here is the profiler's own work.
  double reached = program_seconds();
  for (const Segment& segment : segments_) {
    if (!updates && segment.is_for_update) continue;
    const std::vector<TimeSpan> own = segment.replay->profile();
    const double shift = reached - own.at(0).start;
    for (size_t index = 0; index < own.size(); ++index) {
      spans[segment.first + index] = {own[index].start + shift, own[index].end + shift};
      reached = std::max(reached, own[index].end + shift);
    }
  }
  return spans;
}

}  // namespace tally
