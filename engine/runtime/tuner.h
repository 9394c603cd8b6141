#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/runtime/variant.h"

namespace tally {

struct TuningOptions {
  /// Choose by rank alone, among variants whose sums have a fixed order.
  bool deterministic = false;
  /// Op name to variant name. Nodes that the pinned variant cannot run are tuned as usual; one that it
  /// gets wrong is an error.
  std::map<std::string, std::string> pinned;
  /// Op and variant names that are not to be chosen.
  std::set<std::pair<std::string, std::string>> excluded;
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

  /// The choices so far, as text, for other ranks and for checkpoints.
  std::string choices() const;
  /// Makes another Tuner's choices for the nodes still to come, where this one has those kernels.
  void adopt(const std::string& choices);

 private:
  Kernel choose(const Node& node);
  bool is_pinned(const Variant& variant) const;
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
  /// A variant's name and a configuration, by the hash of a signature.
  std::unordered_map<uint64_t, std::pair<std::string, int>> adopted_;
};

}  // namespace tally
