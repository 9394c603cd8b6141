#include "engine/ops/patches.h"

#include "engine/ops/convolution.h"

namespace tally {
namespace {

Types infer(const Node& node) {
  const Tensor& images = node.inputs.at(0);
  require(is_floating(images.dtype()), "needs floating images");
  const auto& window = node.as<Window>();
  const Extent positions = window.positions_on(extent_of(images));
  return {{images.dtype(),
           {images.dim(0), positions.height, positions.width,
            round_up(window.size.area() * images.dim(3), kPatchMultiple)}}};
}

}  // namespace

const Op kPatches{.name = "patches", .infer = infer, .flops = no_flops};

}  // namespace tally
