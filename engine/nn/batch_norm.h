#pragma once

#include "engine/nn/convolution.h"
#include "engine/ops/batch_norm.h"

namespace tally {

enum class NormMode : uint8_t {
  /// By the batch's statistics, towards which the running ones move. At most once a layer in one graph.
  training,
  /// By the batch's statistics; the running ones stay.
  batch_only,
  /// By the batch's statistics, which replace the running ones.
  calibration,
  /// By the running statistics: for evaluation, and for training with frozen norms.
  evaluation,
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// A batch's share in the running statistics.
  double momentum = 0.1;
  /// The weight and the bias are saved and loaded, but neither trained nor counted as parameters.
  bool frozen = false;
};

/// Over the last axis, with PyTorch's names and running statistics.
class BatchNorm {
 public:
  BatchNorm(ParameterStore& store, const std::string& name, int64_t channels,
            const BatchNormOptions& options = {});

  Tensor operator()(Tensor x, NormMode mode, const NormTail& tail = {}) const;

  /// In evaluation the layer is x * scale + shift. Both are f32[channels].
  struct Affine {
    Tensor scale, shift;
  };
  Affine affine(Graph& graph) const;

 private:
  BatchNormOptions options_;
  Variable *weight_, *bias_, *running_mean_, *running_variance_;
};

/// A convolution without a bias, and its batch norm.
struct NormalizedConvolution {
  /// The filter starts by He's rule for its fan-out, as in torchvision's ResNets.
  NormalizedConvolution(ParameterStore& store, const std::string& convolution_name,
                        const std::string& norm_name, int64_t in, int64_t out, const Window& window,
                        const BatchNormOptions& options = {});
  NormalizedConvolution(const Convolution& first, const BatchNorm& second)
      : convolution(first), norm(second) {}

  /// In evaluation the norm folds into the filter, inside the graph, so the filter can still be trained.
  Tensor operator()(Tensor images, NormMode mode, const NormTail& tail = {}) const;

  Convolution convolution;
  BatchNorm norm;
};

}  // namespace tally
