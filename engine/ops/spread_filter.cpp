#include "engine/ops/spread_filter.h"

namespace tally {
namespace {

Types infer(const Node& node) {
  const DType dtype = node.as<SpreadAttributes>().dtype;
  require(node.inputs[0].rank() == 4 && is_floating(dtype), "needs a floating filter of four axes");
  const auto [rows, columns, transposed] = spread_layout(node);
  TensorType given{DType::f32, transposed ? Shape{columns, 3, 3, rows} : Shape{rows, 3, 3, columns}};
  TensorType result{dtype, {rows, 4, 4, columns}};
  if (node.is(kFoldFilter)) std::swap(given, result);
  require(node.inputs[0].type() == given, "the filter must be {}", given);
  return {result};
}

Tensors gradient(const Node& node, const Tensors& arriving) {
  return record(node.is(kSpreadFilter) ? kFoldFilter : kSpreadFilter, arriving, node.attributes).outputs();
}

}  // namespace

const Op kSpreadFilter{.name = "spread_filter", .infer = infer, .gradient = gradient};
const Op kFoldFilter{.name = "fold_filter", .infer = infer, .gradient = gradient};

SpreadLayout spread_layout(const Node& node) {
  const Tensor& given = node.inputs[0];
  const bool transposed = node.as<SpreadAttributes>().resampling == Resampling::up;
  if (transposed && node.is(kSpreadFilter)) return {given.dim(3), given.dim(0), transposed};
  return {given.dim(0), given.dim(3), transposed};
}

Tensor spread_filter(Tensor filter, Resampling resampling, DType dtype) {
  return record(kSpreadFilter, {filter}, SpreadAttributes{resampling, dtype}).output();
}

}  // namespace tally
