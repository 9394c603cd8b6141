#pragma once

#include "engine/ops/convolution.h"
#include "engine/runtime/device.h"

namespace tally::cuda {

/// The epilogues that cuDNN runs inside a convolution: an addend alone, or a forward one that has a bias. Any
/// other is taken only where our Hopper kernel runs, or a pass would fuse it to no gain.
inline bool has_fusible_epilogue(const Node& node) {
  const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
  if (epilogue.gate) return false;
  return epilogue.bias ? node.is(kConvolution) : !epilogue.relu;
}

/// Of a convolution with a norm's sums: the operands of those as a node of their own.
inline Operands operands_of_sums(const Operands& fused, const Epilogue& epilogue) {
  Operands sums{{fused.inputs.begin() + epilogue.input_count(), fused.inputs.end()},
                {fused.outputs.begin() + 1, fused.outputs.end()},
                fused.workspace};
  sums.inputs.push_back(fused.outputs[0]);
  sums.settled.resize(sums.inputs.size());
  return sums;
}

struct CudnnEngines {
  int count = 0;
  int on_tensor_cores = 0;
};

/// What the `cudnn` variant would have to choose from, on the GPU that cuDNN's JSON describes.
CudnnEngines cudnn_engines(const Node& node, Precision precision, const std::string& gpu_description);

}  // namespace tally::cuda
