#pragma once

#include <map>

#include "engine/runtime/variant.h"

namespace tally {

/// Compares kernel variants with the float64 reference, and goes on after failures.
class KernelCheck {
 public:
  /// Covers the device's variants whose "op/variant" contains `filter`. Throws a UsageError if none does.
  KernelCheck(Device& device, const std::string& filter);
  /// Covers one variant.
  KernelCheck(Device& device, const std::string& op, const std::string& name)
      : device_(device), rows_{{{op, name}, {}}} {}

  /// Prints each failure to standard error as it is found.
  void run(std::span<const Node* const> nodes, Precision precision);

  int64_t checks() const { return checks_; }
  int64_t failures() const { return failures_; }
  /// By op and variant, with a column for each precision. It shows variants that no node reached, too.
  std::string table() const;

 private:
  struct Cell {
    int64_t checks = 0, failures = 0;
    /// Error over tolerance.
    double worst = 0;
  };
  using Name = std::pair<std::string, std::string>;

  Device& device_;
  std::vector<Precision> precisions_;
  std::map<Name, std::map<Precision, Cell>> rows_;
  int64_t checks_ = 0, failures_ = 0;
};

}  // namespace tally
