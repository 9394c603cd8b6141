#pragma once

#include "engine/nn/parameters.h"
#include "engine/ops/convolution.h"

namespace tally {

struct ConvolutionOptions {
  bool bias = false;
  /// Both start uniform within 1 / sqrt(fan-in) unless told otherwise, as PyTorch's do.
  Initialization start, bias_start;
};

/// Files hold its filter as PyTorch's do: [out, in, height, width].
class Convolution {
 public:
  Convolution(ParameterStore& store, const std::string& name, int64_t in, int64_t out, const Window& window,
              const ConvolutionOptions& options = {});

  Tensor operator()(Tensor images) const;

  /// For layers that rewrite the filter before they use it. Both are f32; the bias may be empty.
  Tensor filter(Graph& graph) const { return graph.read(*filter_); }
  Tensor bias(Graph& graph) const { return bias_ != nullptr ? graph.read(*bias_) : Tensor(); }
  const Window& window() const { return window_; }
  std::string name() const { return filter_->layer(); }

 private:
  Window window_;
  Variable *filter_, *bias_ = nullptr;
};

}  // namespace tally
