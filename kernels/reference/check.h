#pragma once

#include "engine/runtime/variant.h"

namespace tally::reference {

struct CheckResult {
  const Variant* variant;
  /// The worst over its configurations and outputs; infinite if the kernel failed.
  double error = 0;
  double tolerance = 0;
  /// Where the worst error was, or why the kernel failed.
  std::string detail;

  bool passed() const { return error <= tolerance; }
};

/// Runs every configuration of every variant that supports the node against the float64 reference.
std::vector<CheckResult> check_variants(const Node& node, const KernelContext& context);

}  // namespace tally::reference
