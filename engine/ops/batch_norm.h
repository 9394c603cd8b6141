#pragma once

#include <limits>

#include "engine/graph/graph.h"

// Batch norm over the last axis, the channels; all other axes count as rows. Weights, biases and statistics
// are f32[channels].

namespace tally {

/// Clamps to [low, high]. The gradient passes strictly between them.
struct Activation {
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  double low = -kUnbounded, high = kUnbounded;

  static Activation relu(double cap = kUnbounded) { return {0, cap}; }
  bool operator==(const Activation&) const = default;
};

Tensor activate(Tensor x, const Activation& activation);

/// What follows the norm in the same pass, in this order.
struct NormTail {
  /// Of the type of x.
  Tensor residual;
  Activation activation;
  /// One i32 flag a row, in any shape. Rows flagged 0 enter no statistic, and come out as zeros.
  Tensor mask;
};

struct Moments {
  /// The variance is the biased one.
  Tensor mean, variance;
  /// Of real rows, an f32 scalar of at least 1.
  Tensor count;
};

struct BatchNormResult {
  Tensor y;
  Moments moments;
};

/// x, weight, bias, [residual], [mask] -> y, mean, variance, count
/// It runs as the ops of norm_steps.h, and keeps only x for the backward pass.
extern const Op kBatchNorm;

/// Normalises by the batch's own statistics.
BatchNormResult batch_norm(Tensor x, Tensor weight, Tensor bias, double epsilon, const NormTail& tail = {});

/// Normalises by given statistics.
Tensor normalize(Tensor x, Tensor mean, Tensor variance, Tensor weight, Tensor bias, double epsilon,
                 const NormTail& tail = {});

/// Moves running statistics towards a batch's, whose variance it unbiases. Inputs, for each of any number of
/// norms: the running mean and variance, then the Moments.
extern const Op kTrackMoments;

struct TrackingAttributes {
  static constexpr int kInputsANorm = 5;

  /// The batch's share.
  double momentum;
  std::string text() const { return fmt::format("{}", momentum); }
};

void track_moments(Tensor running_mean, Tensor running_variance, const Moments& batch, double momentum);

}  // namespace tally
