#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

/// Measuring takes a second or two and some hundred MiB, so read the process's peak first. The figures are
/// cached by device and precision. One that cannot be measured is left unset.
Ceilings ceilings_of(Device& device, Precision precision, bool remeasure = false);

/// The precisions that the device can train in.
std::vector<Precision> precisions_of(const Device& device);

}  // namespace tally
