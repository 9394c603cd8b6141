#include "engine/ops/roi_align.h"

#include "engine/ops/convolution.h"

namespace tally {
namespace {

/// A multiplication and an addition for each of the four cells around each of four samples.
constexpr double kFlopsABin = 32;

Types infer(const Node& node) {
  const auto& [grid, cells] = node.as<RoiAlignAttributes>();
  const Tensor& data = node.inputs.at(0);
  const Tensor& boxes = node.inputs.at(1);
  require(boxes.dtype() == DType::f32 && boxes.rank() == 3 && boxes.dim(2) == 4,
          "the boxes must be f32[images, count, 4]");
  require(grid.bins >= 1 && grid.bins <= kMostRoiBins && grid.step >= 1 && grid.cell_pixels >= 1,
          "a box has 1 to {} bins a side", kMostRoiBins);
  require(is_floating(data.dtype()) && data.rank() == 4, "needs a floating tensor of four axes");
  const Shape features{boxes.dim(0), cells.height, cells.width, data.dim(3)};
  const Shape bins{boxes.dim(0) * boxes.dim(1), grid.side(), grid.side(), data.dim(3)};
  const bool forward = node.is(kRoiAlign);
  const TensorType expected{data.dtype(), forward ? features : bins};
  require(data.type() == expected, "input 0 must be {}", expected);
  return {forward ? TensorType{data.dtype(), bins} : TensorType{DType::f32, features}};
}

Tensors gradient(const Node& node, const Tensors& arriving) {
  const Op& adjoint = node.is(kRoiAlign) ? kRoiAlignGrad : kRoiAlign;
  return {record(adjoint, {arriving[0], node.inputs[1]}, node.attributes).output()};
}

double flops(const Node& node) {
  return kFlopsABin *
         static_cast<double>((node.is(kRoiAlign) ? node.types[0] : node.inputs[0].type()).count());
}

/// Boxes reach two cells past the map's shorter side, at both ends.
std::optional<ValueRange> input_range(const Node& node, int input) {
  if (input == 0) return std::nullopt;
  const auto& [grid, cells] = node.as<RoiAlignAttributes>();
  return ValueRange{-2.0 * grid.cell_pixels,
                    static_cast<double>((std::min(cells.height, cells.width) + 2) * grid.cell_pixels)};
}

constexpr Op roi_op(std::string_view name) {
  return {.name = name,
          .infer = infer,
          .gradient = gradient,
          .constant_inputs = [](const Node&) { return std::vector{1}; },
          .flops = flops,
          .input_range = input_range};
}

}  // namespace

const Op kRoiAlign = roi_op("roi_align");
const Op kRoiAlignGrad = roi_op("roi_align_grad");

Tensor roi_align(Tensor features, Tensor boxes, const RoiGrid& grid) {
  return record(kRoiAlign, {features, boxes}, RoiAlignAttributes{grid, extent_of(features)}).output();
}

}  // namespace tally
