#pragma once

#include "engine/ops/batch_norm.h"
#include "engine/runtime/device.h"

namespace tally {

/// What kTrackMoments has of one norm.
struct TrackedNorm {
  float *running_mean, *running_variance;
  const float *mean, *variance, *count;
  int64_t channels;

  static TrackedNorm bind(const Operands& operands, size_t norm, int64_t channels) {
    const auto input = [&](size_t role) {
      return static_cast<float*>(operands.inputs[norm * TrackingAttributes::kInputsANorm + role]);
    };
    return {input(0), input(1), input(2), input(3), input(4), channels};
  }

  /// Updates every `step`th channel from `first` on.
  constexpr void update(int64_t first, int64_t step, float momentum) const {
    const float unbiasing = *count > 2 ? *count / (*count - 1) : *count;
    for (int64_t at = first; at < channels; at += step) {
      running_mean[at] = running_mean[at] * (1 - momentum) + mean[at] * momentum;
      running_variance[at] = running_variance[at] * (1 - momentum) + variance[at] * unbiasing * momentum;
    }
  }
};

inline std::vector<int64_t> tracked_channels(const Node& node) {
  std::vector<int64_t> channels;
  for (size_t input = 0; input < node.inputs.size(); input += TrackingAttributes::kInputsANorm) {
    channels.push_back(node.inputs[input].type().count());
  }
  return channels;
}

}  // namespace tally
