#include "benchmarks/bench_kernels/shapes.h"

#include <algorithm>

#include "benchmarks/harness/text.h"
#include "engine/ops/convolution.h"
#include "engine/ops/matmul.h"
#include "engine/ops/recurrence.h"

namespace tally {
namespace {

using Values = std::map<std::string, int64_t>;

struct Direction {
  const char* name;
  Tensor result;
};
using Directions = std::vector<Direction>;

/// As training records them, one for each input.
Tensors gradients_of(Tensor result) {
  Tensors arriving(result.node().types.size());
  arriving[0] = result.graph().input("gradient", result.type());
  return result.node().op->gradient(result.node(), arriving);
}

/// The list is in BLAS's column-major terms, C[m, n] = op(A) op(B). The same bytes in row-major order are
/// C[n, m] = op(B) op(A), so the operands change places and each keeps its flag.
Directions record_gemm(Graph& graph, Values size) {
  const Transposed transposed{.a = size["b_t"] != 0, .b = size["a_t"] != 0};
  const int64_t m = size["m"], n = size["n"], k = size["k"];
  const Tensor left = graph.input("b", {graph.dtype(), transposed.a ? Shape{k, n} : Shape{n, k}});
  const Tensor right = graph.input("a", {graph.dtype(), transposed.b ? Shape{m, k} : Shape{k, m}});
  const Tensor product = matmul(left, right, transposed);
  const Tensors gradients = gradients_of(product);
  return {{"forward", product}, {"a_grad", gradients[1]}, {"b_grad", gradients[0]}};
}

Directions record_convolution(Graph& graph, Values size) {
  const Window window{{size["filter_h"], size["filter_w"]},
                      {size["hstride"], size["wstride"]},
                      {size["pad_h"], size["pad_w"]}};
  const Tensor x = graph.input("x", {graph.dtype(), {size["n"], size["h"], size["w"], size["c"]}});
  const Tensor filter =
      graph.input("filter", {graph.dtype(), {size["k"], window.size.height, window.size.width, size["c"]}});
  const Tensor y = convolve(x, filter, window);
  const Tensors gradients = gradients_of(y);
  return {{"forward", y}, {"input_grad", gradients[0]}, {"weight_grad", gradients[1]}};
}

Directions record_recurrent(Graph& graph, Values size) {
  const auto cell = static_cast<Cell>(size["cell"]);
  const int64_t gate_width = gate_count(cell) * size["hidden"];
  const Tensors inputs{
      graph.input("projected", {graph.dtype(), {size["timesteps"] * size["batch"], gate_width}}),
      graph.input("lengths", {DType::i32, {size["batch"]}}),
      graph.input("weight", {DType::f32, {gate_width, size["hidden"]}})};
  const Tensor hidden = record(kRecurrence, inputs, RecurrenceAttributes{cell, 1}).output();
  const Tensors gradients = gradients_of(hidden);
  Directions directions{{"forward", hidden}, {"input_grad", gradients[0]}};
  // A single step never reads the weight.
  if (size["timesteps"] > 1) directions.push_back({"weight_grad", gradients.back()});
  return directions;
}

/// Empty if the node can be timed.
std::string why_skipped(const Node& node, const KernelContext& context, int64_t memory_limit) {
  // In floating point, since the sum of a few of the largest tensors overflows.
  double bytes = 0;
  for (const Tensor& input : node.inputs) bytes += static_cast<double>(input.type().bytes());
  for (const TensorType& type : node.types) bytes += static_cast<double>(type.bytes());
  if (bytes <= static_cast<double>(memory_limit)) {
    const std::vector<const Variant*> variants = variants_for(node, context);
    if (variants.empty())
      return fmt::format("{} has no {} kernel for this shape", context.device.info().name, node.op->name);
    int64_t workspace = 0;
    for (const Variant* variant : variants)
      workspace = std::max(workspace, variant->workspace_bytes(node, context));
    bytes += static_cast<double>(workspace);
  }
  if (bytes <= static_cast<double>(memory_limit)) return {};
  return fmt::format("needs at least {} of memory, and the limit is {}",
                     format_bytes(static_cast<int64_t>(std::min(bytes, 0x1p62))), format_bytes(memory_limit));
}

}  // namespace

void add_shape(KernelBenchmarks& benchmarks, const ListedShape& shape, Graph& graph, int64_t memory_limit) {
  struct Family {
    const Op* op;
    Directions (*record)(Graph&, Values);
  };
  const std::map<ShapeKind, Family> families{{ShapeKind::gemm, {&kMatmul, record_gemm}},
                                             {ShapeKind::convolution, {&kConvolution, record_convolution}},
                                             {ShapeKind::recurrent, {&kRecurrence, record_recurrent}}};
  const Family& family = families.at(shape.kind);
  const auto skip = [&](const Op& op, const char* direction, const std::string& reason) {
    KernelBenchmarks::add_skipped(fmt::format("{}/skipped/{}/{}", op.name, direction, shape.text), reason);
  };

  Directions directions;
  std::vector<std::string> reasons;
  try {
    directions = family.record(graph, shape.values);
    for (const Direction& direction : directions) {
      reasons.push_back(why_skipped(direction.result.node(), benchmarks.context(), memory_limit));
    }
  } catch (const Error& refusal) {
    reasons = {refusal.what()};
  }
  if (std::ranges::none_of(reasons, &std::string::empty)) return skip(*family.op, "all", reasons[0]);
  for (size_t index = 0; index < directions.size(); ++index) {
    const auto& [name, result] = directions[index];
    if (reasons[index].empty()) {
      benchmarks.add({&result.node(), 0}, fmt::format("{}/{}", name, shape.text));
    } else {
      skip(*result.node().op, name, reasons[index]);
    }
  }
}

}  // namespace tally
