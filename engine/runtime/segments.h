#pragma once

#include "engine/runtime/communicator.h"
#include "engine/runtime/tuner.h"

namespace tally {

/// What stands for a kernel where the node is a collective.
Kernel collective_kernel(const Node& node, Device& device, Communicator* communicator);

/// A Program's launches, captured in as few pieces as can be. Collectives lie between the pieces, and a run
/// that only accumulates gradients leaves some out.
class Segments {
 public:
  Segments(Device& device, std::span<const Node* const> nodes, std::vector<BoundLaunch> launches,
           bool accumulates);

  void enqueue(bool updates);
  /// Runs once, waits, and gives each launch's span in `program_seconds`; none for one that was left out.
  std::vector<std::optional<TimeSpan>> profile(bool updates);

 private:
  struct Segment {
    size_t first;
    bool is_for_update;
    std::unique_ptr<Replay> replay;
  };

  size_t launch_count_;
  std::vector<Segment> segments_;
};

}  // namespace tally
