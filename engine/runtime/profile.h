#pragma once

#include <map>
#include <span>

#include "engine/runtime/tuner.h"

namespace tally {

class Program;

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
  /// The sum of the kernels' seconds, without collectives.
  double busy_seconds = 0;

  /// An exchange between ranks. Its times count the work before it, and no waiting.
  struct Exchange {
    bool sums;
    double bytes, ready_seconds, needed_seconds;
  };
  std::vector<Exchange> exchanges;
  /// The runs' length without their waits for other ranks.
  double working_seconds = 0;
  /// Spent here, between the runs.
  double bookkeeping_seconds = 0;

  /// Told of each run, with spans that do not overlap.
  using Spans = std::span<const std::optional<TimeSpan>>;
  std::function<void(const Program&, Spans)> on_run;

  void add_run(const Program& program, std::vector<std::optional<TimeSpan>> spans);

 private:
  void note_exchange(const Node& collective);

  /// Places in `exchanges`, by slot.
  std::map<int, size_t> started_;
};

}  // namespace tally
