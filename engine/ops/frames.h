#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Four grey screens u8[batch, height, width], oldest first, and ages i32[batch] -> [batch, height, width, 4]
/// from 0 to 1. A sample's age is how many screens of its episode came before the newest; older ones are
/// black.
extern const Op kStackFrames;

inline constexpr int kStackedFrames = 4;
inline constexpr float kBrightestPixel = 255;

struct StackFramesAttributes {
  DType dtype;
  std::string text() const { return {}; }
};

/// In the graph's precision.
Tensor stack_frames(Tensors screens, Tensor ages);

}  // namespace tally
