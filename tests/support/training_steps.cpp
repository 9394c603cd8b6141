#include <algorithm>
#include <array>
#include <cmath>

#include "engine/nn/adam.h"
#include "models/seq2seq/network.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

constexpr int64_t kVocabulary = 21;

/// Large enough weights that every gradient stands well above rounding.
void finish(TrainingStep& step, Tensor loss, double weight_limit) {
  for (Variable* weight : step.store.weights()) {
    const auto start = random_tensor(weight->type, Random(3).fork(weight->name), -weight_limit, weight_limit);
    weight->initializer = [all = start.values()](int64_t first, std::span<double> values) {
      std::copy_n(all.begin() + first, values.size(), values.begin());
    };
  }
  step.graph.output("loss", loss);
  // With the usual epsilon, the first update is the gradient's sign, which rounding can flip.
  Adam(step.store, step.store.weights(), 0.5, {.epsilon = 0.1}).minimize(loss);
}

/// Grows a pool of [rows, width] tensors, each made from earlier ones.
class RandomNetwork {
 public:
  RandomNetwork(TrainingStep& step, uint64_t seed)
      : step_(step),
        graph_(step.graph),
        random_(seed),
        rows_(std::array{3, 4, 8}.at(below(3))),
        width_(std::array{5, 8, 16}.at(below(3))),
        embedding_(step.store, "embedding", kVocabulary, width_, uniform(1)),
        output_(step.store, "output", width_, kVocabulary, uniform(1)),
        lstm_(step.store, "lstm", width_, width_, uniform(1)),
        matrices_{&weight("first.weight", {width_, width_}), &weight("second.weight", {width_, width_})},
        bias_(weight("first.bias", {width_})),
        pool_{input({graph_.dtype(), {rows_, width_}}, -1, 1), embedding_(tokens(rows_))} {}

  void record() {
    constexpr int kLayers = 24;
    for (int layer = 0; layer < kLayers; ++layer) {
      const Scope scope(graph_, fmt::format("layer.{}", layer));
      const Tensor a = pick();
      const Tensor b = pick();
      for (const Tensor& x : random_layer(a, b)) pool_.push_back(x);
    }
    graph_.output("watched", pick());
    const Tensor features = concat({pool_.back(), pick(), pick(), pick(), pick()});
    const Tensor labels = tokens(features.dim(0));
    const Tensor loss = output_.cross_entropy(features, labels, input({DType::f32, labels.shape()}, 0, 1));
    const Tensor penalised = pick();
    finish(step_, loss + sum(penalised * penalised) * 0.125, 1.5 / std::sqrt(width_));
  }

 private:
  int64_t below(int64_t limit) { return random_.below(draws_++, limit); }
  /// Favours recent tensors, for depth.
  Tensor pick() {
    const int64_t reach = below(2) == 0 ? std::min<int64_t>(3, std::ssize(pool_)) : std::ssize(pool_);
    return pool_[pool_.size() - 1 - below(reach)];
  }
  Variable& weight(const std::string& name, const Shape& shape) {
    return step_.store.add_weight(name, shape, uniform(1));
  }
  Tensor input(const TensorType& type, double low, double high) {
    const std::string name = std::to_string(step_.inputs.size());
    step_.inputs[name] = random_tensor(type, random_.fork(name), low, high);
    return graph_.input(name, type);
  }
  Tensor tokens(int64_t count) { return input({DType::i32, {count}}, 0, kVocabulary); }
  Tensor flags(const Shape& shape) { return input({DType::i32, shape}, 0.8, 2); }
  Tensor project(Tensor x, Tensor addend = {}) {
    return linear(x, graph_.read(*matrices_.at(below(2)), graph_.dtype()), addend);
  }

  Tensors random_layer(Tensor a, Tensor b) {
    const DType dtype = graph_.dtype();
    switch (below(16)) {
      case 0:
        return {sigmoid(a) * b};
      case 1:
        return {(a + b + pick()) * 0.5};
      case 2:
        return {project(a)};
      case 3:
        return {project(a, project(b))};
      case 4: {
        const Tensor biased = project(a, graph_.read(bias_, dtype));
        return {tanh(biased + project(b) + a)};
      }
      case 5:
        return split_evenly(project(concat({a, b})), 2);
      case 6:
        return split_evenly(tanh(concat({a, b}, 1)), 2, 1);
      case 7: {
        const Tensors parts = split(a, {1, rows_ - 1});
        return {concat({parts[1], parts[0]})};
      }
      case 8:
        return {split(concat({a, b}), {1, rows_, rows_ - 1})[1]};
      case 9:
        return {cast(exp(a - restore_axis(log_sum_exp(a, 1), 1)), dtype) + b};
      case 10:
        return {select(flags({rows_, 1}), a, b)};
      case 11: {
        const Tensor flat = reshape(cast(a, DType::f32), {rows_ * width_});
        return {reshape(cast(flat * full(graph_, flat.type(), 1), dtype), a.shape())};
      }
      case 12:
        return {matmul(a, matmul(tanh(b), tanh(a), {.a = true})) * (1.0 / static_cast<double>(rows_))};
      case 13: {
        const Tensor keys = reshape(concat({a, b, pick()}), {3, rows_, width_});
        const Tensor queries = pick();
        return {additive_attention(queries, keys, tanh(keys), graph_.read(bias_), flags({3, rows_})) + a};
      }
      case 14:
        return {embedding_(tokens(rows_)) + a};
      default:
        const Tensor projected = lstm_.project(a);
        state_ = lstm_.step(projected, state_, flags({rows_}));
        return {state_.hidden};
    }
  }

  TrainingStep& step_;
  Graph& graph_;
  Random random_;
  uint64_t draws_ = 0;
  int64_t rows_, width_;
  Embedding embedding_;
  Projection output_;
  Lstm lstm_;
  std::array<Variable*, 2> matrices_;
  Variable& bias_;
  LstmState state_;
  Tensors pool_;
};

}  // namespace

std::unique_ptr<TrainingStep> random_step(GraphOptions options, uint64_t seed) {
  auto step = std::make_unique<TrainingStep>();
  step->graph = Graph(options);
  RandomNetwork(*step, seed).record();
  return step;
}

std::unique_ptr<TrainingStep> seq2seq_step(GraphOptions options, int64_t width, int64_t batch) {
  constexpr int64_t kSourceSteps = 5;
  constexpr int64_t kTargetSteps = 4;
  auto step = std::make_unique<TrainingStep>();
  step->graph = Graph(options);
  const Seq2SeqNetwork network(step->store, {kVocabulary - 2, kVocabulary, width, 2});
  finish(*step, network.loss(step->graph, kSourceSteps, kTargetSteps, batch), 3 / std::sqrt(width));

  // Sample b has b % 3 positions of padding: at the source's front and at the target's end.
  std::vector<double> source_mask;
  std::vector<double> target_mask;
  source_mask.reserve(kSourceSteps * batch);
  target_mask.reserve(kTargetSteps * batch);
  for (int64_t at = 0; at < kSourceSteps * batch; ++at) source_mask.push_back(at / batch >= at % batch % 3);
  for (int64_t at = 0; at < kTargetSteps * batch; ++at) {
    target_mask.push_back(at / batch < kTargetSteps - at % batch % 3);
  }
  const TensorType source{DType::i32, {kSourceSteps, batch}};
  const TensorType target{DType::i32, {kTargetSteps, batch}};
  step->inputs = {{"source", random_tensor(source, Random(1), 0, kVocabulary - 2)},
                  {"source_mask", {source, source_mask}},
                  {"target_input", random_tensor(target, Random(2), 0, kVocabulary)},
                  {"target_mask", {target, target_mask}},
                  {"target_labels", random_tensor(target, Random(3), 0, kVocabulary)},
                  {"target_weights", {{DType::f32, target.shape}, target_mask}}};
  return step;
}

}  // namespace tally::test
