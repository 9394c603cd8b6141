#include "benchmarks/harness/compare/turns.h"

#include <cstdlib>
#include <iostream>

namespace tally {

bool is_asked_to_take_turns() { return std::getenv(kTurnsVariable) != nullptr; }

std::vector<FinishedStep> take_turns(Stepper& stepper) {
  std::vector<FinishedStep> steps;
  std::cout << kReadyLine << '\n' << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    TimedStep turn;
    stepper.run([&](int64_t started, double passed) { return started == 0 || passed < seconds; },
                [&](const FinishedStep& step) {
                  steps.push_back(step);
                  turn = {turn.seconds + step.seconds, turn.units + step.units};
                });
    std::cout << fmt::format("{} {}\n", turn.units, turn.seconds) << std::flush;
  }
  require(!steps.empty(), "{} is set, but no turn was given", kTurnsVariable);
  return steps;
}

}  // namespace tally
