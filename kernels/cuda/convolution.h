#pragma once

#include "engine/ops/convolution.h"

namespace tally::cuda {

/// The epilogues that cuDNN runs inside a convolution: an addend alone, or a forward one that has a bias. No
/// variant takes any other, or a pass would fuse it and leave only the slow kernel to run it.
inline bool has_fusible_epilogue(const Node& node) {
  const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
  if (epilogue.gate) return false;
  return epilogue.bias ? node.is(kConvolution) : !epilogue.relu;
}

struct CudnnEngines {
  int count = 0;
  int on_tensor_cores = 0;
};

/// What the `cudnn` variant would have to choose from, on the GPU that cuDNN's JSON describes.
CudnnEngines cudnn_engines(const Node& node, Precision precision, const std::string& gpu_description);

}  // namespace tally::cuda
