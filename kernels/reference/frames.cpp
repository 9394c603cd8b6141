#include "engine/ops/frames.h"

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

Outputs stacked(const Node& node, const Inputs& inputs) {
  const Values& ages = inputs.back();
  const size_t area = inputs[0].size() / ages.size();
  Values result;
  result.reserve(node.types[0].count());
  for (size_t pixel = 0; pixel < inputs[0].size(); ++pixel) {
    for (int frame = 0; frame < kStackedFrames; ++frame) {
      const bool is_shown = kStackedFrames - 1 - frame <= ages[pixel / area];
      result.push_back(is_shown ? inputs[frame][pixel] / kBrightestPixel : 0);
    }
  }
  return {result};
}

const RegisterReference kFrames({{&kStackFrames, stacked}});

}  // namespace
}  // namespace tally::reference
