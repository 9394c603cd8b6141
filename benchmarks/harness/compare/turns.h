#pragma once

#include "benchmarks/harness/stepping.h"

// How `compare` drives a benchmark in another process. Once warm, that prints "ready". Each line it then
// reads is a turn's seconds, and is answered with the units done and the seconds taken. When its input ends,
// it profiles and reports as usual.

namespace tally {

inline constexpr const char* kTurnsVariable = "TALLY_TURNS";
inline constexpr const char* kReadyLine = "ready";

bool is_asked_to_take_turns();
/// Gives the steps of all turns.
std::vector<FinishedStep> take_turns(Stepper& stepper);

}  // namespace tally
