#pragma once

#include <optional>

#include "engine/nn/batch_norm.h"

// ResNet v1.5 (He et al., 2015, with the stride on the 3x3), under torchvision's names.

namespace tally::vision {

struct ResNetForm {
  /// In each stage.
  std::vector<int64_t> blocks;
  /// Blocks of 1x1, 3x3 and 1x1 that widen fourfold, or else of two 3x3.
  bool bottleneck;
  /// The stem's channels, and the first stage's inner ones. Each later stage doubles them.
  int64_t width = 64;

  /// resnet18, resnet34, resnet50, resnet101 or resnet152; anything else is a UsageError.
  static ResNetForm named(std::string_view name);
  /// What a stage, counted from 0, gives out.
  int64_t channels(int stage) const { return (width << stage) * (bottleneck ? 4 : 1); }
};

class ResidualBlock {
 public:
  ResidualBlock(ParameterStore& store, const std::string& name, const ResNetForm& form, int stage, bool first,
                const BatchNormOptions& norms);

  Tensor operator()(Tensor x, NormMode mode) const;

  /// For a block that projects its shortcut, on an input that need not exist as a tensor: `read` applies each
  /// of the two layers that take it.
  using InputReader = std::function<Tensor(const NormalizedConvolution& layer, const NormTail& tail)>;
  Tensor on_input(const InputReader& read, NormMode mode) const;

 private:
  Tensor after_first_layer(Tensor x, Tensor shortcut, NormMode mode) const;

  std::vector<NormalizedConvolution> path_;
  std::optional<NormalizedConvolution> downsample_;
};

/// Everything before the global average. For frozen norms, set `norms.frozen` and use NormMode::evaluation.
class ResNetTrunk {
 public:
  /// Names are `prefix` and then conv1, bn1, layer1.0.conv1 and so on.
  ResNetTrunk(ParameterStore& store, const std::string& prefix, const ResNetForm& form,
              const BatchNormOptions& norms = {});

  /// Takes normalised RGB images in the graph's dtype, to a quarter of their size.
  Tensor stem(Tensor images, NormMode mode) const;
  /// Stage 0 is torchvision's layer1. Each later one halves the size.
  Tensor stage(int index, Tensor x, NormMode mode) const;
  /// The stem and all stages.
  Tensor operator()(Tensor images, NormMode mode) const;

 private:
  NormalizedConvolution stem_;
  std::vector<std::vector<ResidualBlock>> stages_;
};

}  // namespace tally::vision
