#pragma once

#include "engine/nn/batch_norm.h"

namespace tally::vision {

/// A convolution with its batch norm and ReLU.
struct Unit {
  std::string name;
  int64_t channels;
  Window window;
};

struct Branch {
  /// Over 3x3: the average at stride 1 with padding, the maximum at stride 2 without.
  enum class Pooling : uint8_t { none, average, max };

  std::vector<Unit> chain;
  /// Each of these reads the chain's result, and theirs are joined in its place.
  std::vector<Unit> fork;
  /// Before the chain.
  Pooling pooling = Pooling::none;
};

/// Branches that read one input, and whose results are joined along the channels.
class InceptionBlock {
 public:
  /// Units' channels are scaled by `width` / 64, and rounded up. Their names follow the block's, if it has
  /// one.
  InceptionBlock(ParameterStore& store, std::string name, int64_t in, const std::vector<Branch>& branches,
                 int64_t width);

  Tensor operator()(Tensor x, NormMode mode) const;
  int64_t channels() const { return channels_; }

 private:
  struct Layers {
    std::vector<NormalizedConvolution> chain, fork;
    Branch::Pooling pooling;
  };

  /// For each branch that starts with a 1x1 convolution, its result; for the others, nothing.
  Tensors merged_first_convolutions(Tensor x) const;

  std::string name_;
  std::vector<Layers> branches_;
  int64_t channels_ = 0;
};

}  // namespace tally::vision
