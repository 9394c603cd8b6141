#pragma once

#include <filesystem>
#include <map>
#include <unordered_map>

#include "engine/runtime/variant.h"

namespace tally {

struct TuningOptions {
  /// Choose by rank alone, among variants whose sums have a fixed order.
  bool deterministic = false;
  /// Op name to variant name. Nodes that the pinned variant cannot run are tuned as usual.
  std::map<std::string, std::string> pinned;
};

struct Kernel {
  const Variant* variant;
  int configuration;
  Launch launch;
  /// Operations executed.
  double flops = 0;
};

/// Chooses and prepares a kernel for each distinct node. Timings are cached on disk by machine.
class Tuner {
 public:
  /// Throws a UsageError for a pinned op or variant that the device does not have.
  Tuner(Device& device, Precision precision, TuningOptions options);

  const Kernel& kernel_for(const Node& node);

 private:
  std::vector<const Variant*> candidates(const Node& node) const;
  Kernel prepare(const Node& node, const Variant* variant, int configuration) const;
  Kernel fastest(const Node& node, const std::vector<const Variant*>& variants);
  void remember(uint64_t key, double seconds);

  KernelContext context_;
  TuningOptions options_;
  std::filesystem::path cache_file_;
  /// Infinite for a kernel whose result was wrong.
  std::unordered_map<uint64_t, double> seconds_;
  std::unordered_map<std::string, Kernel> kernels_;
};

}  // namespace tally
