#pragma once

#include "engine/ops/batch_norm.h"

// The four passes over memory that make up a batch norm and its gradient. Each can read a stretch of the
// channels of a wider x or dy, and the two elementwise ones can write several norms side by side, so that
// splitting and joining channels costs no copy.

namespace tally {

/// A part's inputs, in order. Each op takes those up to some point.
enum class NormInput : uint8_t { x, mean, variance, weight, bias, dy, weight_gradient, bias_gradient, count };

/// x -> mean, variance, count
extern const Op kNormMoments;
/// x to bias -> y
extern const Op kNormalize;
/// x to dy -> d weight, d bias
extern const Op kNormWeightGrad;
/// x to count -> dx, which takes in the statistics' dependence on x.
extern const Op kNormInputGrad;

struct NormPart {
  int64_t channels;
  /// The first channel that it reads of each.
  int64_t x_start = 0, dy_start = 0;
  /// Takes only x, and passes it on unchanged.
  bool copies = false;
};

/// The parts' inputs come first, then the residual and the mask if there are any.
struct NormAttributes {
  static constexpr size_t kMostParts = 8;

  std::vector<NormPart> parts;
  double epsilon = 0;
  /// The gradients find where it passes by normalising again.
  Activation activation;
  bool residual = false, masked = false;

  std::string text() const;
};

/// Where a part's operands are.
struct PlacedPart : NormPart {
  int first_input, input_count;
  /// Its first channel in the result.
  int64_t result_start;

  int input(NormInput role) const { return first_input + static_cast<int>(role); }
  bool has(NormInput role) const { return static_cast<int>(role) < input_count; }
};

struct NormLayout {
  int64_t rows, channels;
  std::vector<PlacedPart> parts;
  /// Inputs, or -1.
  int residual = -1, mask = -1;
};
NormLayout norm_layout(const Node& node);

}  // namespace tally
