#pragma once

#include <map>

#include "engine/runtime/trial.h"

namespace tally {

/// The rank of a variant that is too slow to be a witness or to be timed. It runs only where no other can.
inline constexpr int kLastResort = -1000;

/// For a kernel that hands part of its work to another op: the lowest rank above a last resort, if there is
/// one.
const Variant& plainest_variant(const Node& node, const KernelContext& context);

/// Tells right kernels from wrong ones for one node. A kernel that agrees with the plainest other variant is
/// right. Where they differ, float64 decides, so a wrong newcomer cannot outvote the kernel it was copied
/// from.
class Jury {
 public:
  /// `thorough` compares every element of large outputs, and takes a variant that has no other to agree with
  /// to float64.
  Jury(const Node& node, const KernelContext& context, bool thorough);

  Trial& trial() { return trial_; }
  /// Throws an Error that says how far off it is.
  void require_right(const Variant& variant, int configuration, const Launch& launch);

 private:
  using Outputs = std::vector<HostTensor>;
  Outputs run(const Launch& launch);
  /// Of its first configuration; empty if that fails.
  const Outputs& testimony_of(const Variant& witness);

  const Node& node_;
  KernelContext context_;
  bool thorough_;
  Trial trial_;
  std::map<const Variant*, Outputs> testimonies_;
  std::vector<std::vector<double>> exact_;
};

/// The float64 reference has a static one. It gives a node's outputs, then any updated inputs.
struct RegisterArbiter {
  using Values = std::vector<std::vector<double>>;
  explicit RegisterArbiter(Values (*evaluate)(const Node& node, const Values& inputs));
};

}  // namespace tally
