#pragma once

#include <map>
#include <span>

#include "engine/runtime/tuner.h"

namespace tally {

/// Totals over all profiled runs.
struct Profile {
  struct Key {
    std::string op, variant, layer;
    auto operator<=>(const Key&) const = default;
  };
  struct Totals {
    int64_t calls = 0;
    /// Time in which this kernel was the oldest one running, so overlapping kernels count once.
    double seconds = 0;
    double flops = 0, bytes = 0;
  };

  std::map<Key, Totals> kernels;
  /// Each launch with the idle time before it, so the phases add up to the runs' length.
  std::map<Phase, double> phase_seconds;
  /// The sum of the kernels' seconds.
  double busy_seconds = 0;

  void add_run(std::span<const Node* const> nodes, std::span<const Kernel* const> kernels_used,
               std::span<const TimeSpan> spans);
};

}  // namespace tally
