// The lower rungs of the softmax and the layer norm. `plain` has a thread a row, so a warp's loads fall in 32
// different cache lines. `warps` has a warp a row, so they fall in one or two, and 32 times as many threads
// hide their latency. cross_entropy.cu and dropout.cu go on to loads of 16 bytes.

#include "engine/ops/loss.h"
#include "engine/ops/residual_norm.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/dropout.cuh"

namespace tally::cuda {
namespace {

/// The threads that share a row: one, or a warp.
template <int Threads>
struct Team {
  Index row = thread_index() / Threads;
  Index width;

  __device__ bool leads() const { return threadIdx.x % Threads == 0; }

  template <class Body>
  __device__ void for_columns(const Body& body) const {
    for (Index column = threadIdx.x % Threads; column < width; column += Threads) body(column);
  }

  /// One thread's long sum would lose digits in fp32.
  template <class Term>
  __device__ float sum(const Term& term) const {
    double own = 0;
    for_columns([&](Index column) { own += term(column); });
    return across(static_cast<float>(own), Add{});
  }

  template <class Combine>
  __device__ static float across(float own, Combine combine) {
    return Threads == 1 ? own : across_warp(own, combine);
  }
};

template <int Threads, class Element>
__global__ void cross_entropy(const Element* logits, const int* labels, const float* weights,
                              Element* gradients, float* losses, Index rows, Index columns, Index classes,
                              float smoothing) {
  wait_for_previous_kernel();
  const Team<Threads> team{.width = classes};
  if (team.row >= rows) return;
  const auto logit = [&](Index column) { return widen(logits[team.row * columns + column]); };
  const int label = labels[team.row];
  const float weight = weights[team.row];
  const float chosen = label >= 0 && label < classes ? logit(label) : 0;
  const float share = smoothing / static_cast<float>(classes);

  float largest = -INFINITY;
  team.for_columns([&](Index column) { largest = fmaxf(largest, logit(column)); });
  largest = team.across(largest, Larger{});
  const float total = team.sum([&](Index column) { return expf(logit(column) - largest); });
  const float correction = smoothing > 0 ? smoothing * chosen - share * team.sum(logit) : 0;
  if (team.leads()) losses[team.row] = weight * (logf(total) + (largest - chosen) + correction);

  Team<Threads>{.width = columns}.for_columns([&](Index column) {
    const float wanted = (column == label ? 1 - smoothing : 0) + share;
    narrow(column < classes ? weight * (expf(logit(column) - largest) / total - wanted) : 0,
           gradients[team.row * columns + column]);
  });
}

template <int Threads, class Element>
__global__ void add_and_norm(ResidualNormTensors<Element> x, Dropper dropper, Index rows, Index width) {
  wait_for_previous_kernel();
  const Team<Threads> team{.width = width};
  if (team.row >= rows) return;
  const Index first = team.row * width;
  const RowDropout drop = dropper.row(team.row);
  const auto add = [&](Index column) {
    const float branch = drop(widen(x.branch[first + column]) + x.bias[column], column);
    return x.stream[first + column] = x.before[first + column] + branch;
  };
  const float mean = team.sum(add) / static_cast<float>(width);
  const auto centered = [&](Index column) { return x.stream[first + column] - mean; };
  const float squares = team.sum([&](Index column) { return centered(column) * centered(column); });
  const float inverse =
      1 / sqrtf(squares / static_cast<float>(width) + static_cast<float>(kLayerNormEpsilon));
  if (team.leads()) x.inverse[team.row] = inverse;

  team.for_columns([&](Index column) {
    const float standardized = centered(column) * inverse;
    narrow(standardized, x.standardized[first + column]);
    narrow(standardized * x.scale[column] + x.shift[column], x.normed[first + column]);
  });
}

template <int Threads>
Launch prepare_loss(const Node& node, const KernelContext& context) {
  return with_element(node.types[0].dtype, [&]<class Element>() -> Launch {
    return [&queue = gpu_of(context).queue, shape = node.types[0].shape,
            attributes = node.as<CrossEntropyAttributes>()](const Operands& all) {
      queue.launch(cross_entropy<Threads, Element>, threads_for(shape[0] * Threads), all.input<Element>(0),
                   all.input<int>(1), all.input<float>(2), all.output<Element>(0), all.output<float>(1),
                   shape[0], shape[1], attributes.classes, static_cast<float>(attributes.smoothing));
    };
  });
}

template <int Threads>
Launch prepare_norm(const Node& node, const KernelContext& context) {
  return with_element(node.types[1].dtype, [&]<class Element>() -> Launch {
    return [&queue = gpu_of(context).queue, shape = node.types[0].shape,
            rate = node.as<DropoutRate>()](const Operands& all) {
      queue.launch(add_and_norm<Threads, Element>, threads_for(shape[0] * Threads),
                   ResidualNormTensors<Element>::of(all), Dropper(rate, all, 5), shape[0], shape[1]);
    };
  });
}

RegisterVariant rung(const Op& op, const char* name, decltype(Variant::prepare) prepare) {
  return RegisterVariant(
      {.op = &op, .backend = "cuda", .name = name, .rank = kLastResort, .prepare = prepare});
}

[[maybe_unused]] const std::array kRungs{rung(kSoftmaxCrossEntropy, "plain", prepare_loss<1>),
                                         rung(kSoftmaxCrossEntropy, "warps", prepare_loss<kWarp>),
                                         rung(kResidualNorm, "plain", prepare_norm<1>),
                                         rung(kResidualNorm, "warps", prepare_norm<kWarp>)};

}  // namespace
}  // namespace tally::cuda
