#pragma once

#include <functional>
#include <string_view>

#include "benchmarks/harness/statistics.h"

namespace tally {

/// One of two things that are timed in turns.
class Contender {
 public:
  virtual ~Contender() = default;

  /// Starts afresh, so that whatever is lucky in one process, such as where its memory lies, varies too.
  virtual void begin_round() = 0;
  /// Works for about that long, and is at rest otherwise.
  virtual TimedStep take_turn(double seconds) = 0;
};

/// B's speed over A's.
struct Ratio : Estimate {
  /// "faster" or "slower" only if the whole interval says so; else "inconclusive".
  std::string_view verdict() const;
  /// Whether it is surely slower, and by the estimate takes that many percent more time.
  bool is_slower_by(double percent) const;
};

/// Each round gives one ratio: the median of those of neighbouring turns, taken in the order A B B A so that
/// drift cancels. Rounds are independent, so the interval is Student's over them.
Ratio compare_in_turns(Contender& a, Contender& b, int rounds,
                       const std::function<void(int done)>& after_round = {});

/// Of two runs that were not interleaved, from their own intervals.
Ratio compare_estimates(const Estimate& a, const Estimate& b);

}  // namespace tally
