#pragma once

#include <deque>

#include "engine/runtime/device.h"

// The build defines it for each file of kernels.
#ifndef TALLY_SOURCE_HASH
#define TALLY_SOURCE_HASH ""
#endif

namespace tally {

struct KernelContext {
  Device& device;
  Precision precision;
  /// Which of the variant's configurations to prepare.
  int configuration = 0;
};

/// One way to run an op on one back end.
struct Variant {
  const Op* op;
  std::string backend;
  std::string name;
  /// The lowest rank is the plainest, and judges the others in tuning. Without tuning the highest runs.
  /// See also kLastResort, in jury.h.
  int rank = 0;
  /// False when sums have no fixed order.
  bool deterministic = true;

  /// Every node of the op when unset.
  bool (*supports)(const Node& node, const KernelContext& context) = nullptr;
  /// Bytes of scratch memory for any configuration. None when unset. Planning calls it, so it is cheap.
  int64_t (*workspace)(const Node& node, const KernelContext& context) = nullptr;
  /// How many tilings or algorithms the tuner may try. One when unset; the first is the default.
  int (*configurations)(const Node& node, const KernelContext& context) = nullptr;
  /// The operations that it executes, where an algorithm such as Winograd's needs fewer than the node counts.
  double (*flops)(const Node& node, const KernelContext& context) = nullptr;
  /// The launch must not refer to the node, which may be gone by then.
  Launch (*prepare)(const Node& node, const KernelContext& context) = nullptr;

  /// Keys the cached timings, so that editing a file retunes just its variants. Without one, none are stored.
  std::string source_hash;

  int64_t workspace_bytes(const Node& node, const KernelContext& context) const {
    return workspace != nullptr ? workspace(node, context) : 0;
  }
  int configuration_count(const Node& node, const KernelContext& context) const {
    return configurations != nullptr ? configurations(node, context) : 1;
  }
};

/// A static one of these, in the kernel's own file, makes a variant known.
struct RegisterVariant {
  explicit RegisterVariant(Variant variant, const char* source_hash = TALLY_SOURCE_HASH);
};

const std::deque<Variant>& all_variants();

/// The variants that can run the node, lowest rank first.
std::vector<const Variant*> variants_for(const Node& node, const KernelContext& context);

}  // namespace tally
