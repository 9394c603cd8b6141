#include "engine/ops/frames.h"

namespace tally {
namespace {

Types infer(const Node& node) {
  require(node.inputs.size() == kStackedFrames + 1, "needs {} screens and their ages", kStackedFrames);
  Shape shape = node.inputs[0].shape();
  for (int frame = 0; frame < kStackedFrames; ++frame) {
    require(shape.size() == 3 && node.inputs[frame].type() == TensorType{DType::u8, shape},
            "the screens must be u8[batch, height, width], all alike");
  }
  require(node.inputs.back().type() == TensorType{DType::i32, {shape[0]}},
          "needs an i32 age for each sample");
  shape.push_back(kStackedFrames);
  return {{node.as<StackFramesAttributes>().dtype, shape}};
}

}  // namespace

const Op kStackFrames{
    .name = "stack_frames",
    .infer = infer,
    .input_range = [](const Node&, int input) -> std::optional<ValueRange> {
      return ValueRange{0, input < kStackedFrames ? kBrightestPixel : kStackedFrames + 1};
    },
};

Tensor stack_frames(Tensors screens, Tensor ages) {
  screens.push_back(ages);
  return record(kStackFrames, std::move(screens), StackFramesAttributes{ages.graph().dtype()}).output();
}

}  // namespace tally
