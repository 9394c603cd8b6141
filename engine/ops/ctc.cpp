#include "engine/ops/ctc.h"

#include "engine/graph/autodiff.h"
#include "engine/ops/ops.h"

namespace tally {
namespace {

/// The logarithm of zero, kept finite so that no gradient becomes NaN.
constexpr double kNever = -1e30;
/// For each state of each step: two sums of three in log space, and its share of the gradient.
constexpr double kStateFlops = 24;

Types infer(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const Tensor& labels = node.inputs[2];
  require(is_floating(logits.dtype()) && logits.rank() == 3 && logits.dim(2) > 1,
          "the logits must be floating [steps, batch, classes], with a class besides the blank");
  const TensorType counts{DType::i32, {logits.dim(1)}};
  require(node.inputs[1].type() == counts && node.inputs[3].type() == counts &&
              labels.dtype() == DType::i32 && labels.rank() == 2 && labels.dim(0) == logits.dim(1),
          "each sample must have two i32 lengths and a row of i32 labels");
  return {{DType::f32, counts.shape}, logits.type(), {DType::f32, counts.shape}};
}

/// 0, 1, 2 and so on.
Tensor positions(Graph& graph, int64_t count) {
  Tensors each(count);
  for (int64_t at = 0; at < count; ++at) each[at] = full(graph, {DType::f32, {1}}, static_cast<double>(at));
  return concat(each);
}

/// One longer along axis 1, with `value` first.
Tensor prepend(double value, Tensor x) {
  Shape shape = x.shape();
  shape[1] = 1;
  return concat({full(x.graph(), {DType::f32, shape}, value), x}, 1);
}

Tensor drop_last(Tensor x) { return split(x, {x.dim(1) - 1, 1}, 1)[0]; }

Tensor log_add(Tensor a, Tensor b) {
  return log_sum_exp(concat({restore_axis(a, 0), restore_axis(b, 0)}), 0);
}

/// Graves's forward recursion, with the blanks' states and the labels' apart. Autodiff does the backward one.
Tensors decompose(const Node&, const Tensors& inputs) {
  Graph& graph = inputs[0].graph();
  const Tensor& lengths = inputs[1];
  const Tensor& label_lengths = inputs[3];
  const int64_t steps = inputs[0].dim(0);
  const int64_t batch = inputs[0].dim(1);
  const int64_t classes = inputs[0].dim(2);
  const int64_t most = inputs[2].dim(1);

  const Tensor one_hot = reshape(place_columns(full(graph, {DType::f32, {batch * most}}, 1),
                                               reshape(inputs[2], {batch * most}), classes, DType::f32),
                                 {batch, most, classes});
  const Tensor repeats = sum(one_hot * drop_last(prepend(0, one_hot)), 2);
  const Tensor needed =
      sum(less(positions(graph, most), restore_axis(label_lengths, 1)) * (repeats + 1.0), 1);
  const Tensor skipped = less(minimum(maximum(lengths, 0.0), static_cast<double>(steps)), needed);

  const Tensor logits = alias(inputs[0]);
  Tensor on_label = full(graph, {DType::f32, {batch, most}}, kNever);
  Tensor on_blank = prepend(0, on_label);
  double step = 0;
  for (const Tensor& given :
       split_evenly(reshape(cast(logits, DType::f32), {steps * batch, classes}), steps)) {
    const Tensor active = restore_axis(select(skipped, 0.0, less(step++, lengths)), 1);
    const Tensor scores = select(active, given, 0.0);
    const Tensor emitted = scores - restore_axis(log_sum_exp(scores, 1), 1);
    const Tensor label_before = prepend(kNever, on_label);
    const Tensor entering = log_add(drop_last(on_blank), select(repeats, kNever, drop_last(label_before)));
    on_label =
        select(active, log_add(on_label, entering) + sum(restore_axis(emitted, 1) * one_hot, 2), on_label);
    on_blank =
        select(active, log_add(on_blank, label_before) + split(emitted, {1, classes - 1}, 1)[0], on_blank);
  }
  const Tensor spelled = pick_columns(log_add(on_blank, prepend(kNever, on_label)), label_lengths);
  const Tensor losses = select(skipped, 0.0, spelled * -1.0);
  return {losses, pull_back({losses}, {full(graph, losses.type(), 1)}, {logits})[0], skipped};
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  if (input == 0) return ValueRange{-4, 4};
  const Shape& logits = node.inputs[0].shape();
  if (input == 1)
    return ValueRange{static_cast<double>(ceil_div(logits[0], 2)), static_cast<double>(logits[0] + 1)};
  if (input == 2) return ValueRange{1, static_cast<double>(logits[2])};
  return ValueRange{0, static_cast<double>(node.inputs[2].dim(1) + 1)};
}

}  // namespace

const Op kCtc{
    .name = "ctc",
    .infer = infer,
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{node.output(1) * restore_axis(gradients[0], 1)};
        },
    .decompose = decompose,
    .flops =
        [](const Node& node) {
          const Tensor& logits = node.inputs[0];
          return kStateFlops *
                 static_cast<double>(logits.dim(0) * logits.dim(1) * (2 * node.inputs[2].dim(1) + 1));
        },
    .input_range = input_range,
};

CtcLosses ctc(Tensor logits, Tensor lengths, Tensor labels, Tensor label_lengths) {
  const Node& node = record(kCtc, {logits, lengths, labels, label_lengths});
  return {node.output(0), node.output(2)};
}

}  // namespace tally
