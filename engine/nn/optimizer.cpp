#include "engine/nn/optimizer.h"

#include "engine/graph/autodiff.h"
#include "engine/ops/leaves.h"
#include "engine/ops/pointwise.h"

namespace tally {

Optimizer::Optimizer(ParameterStore& store, std::vector<Variable*> weights, UpdateRule rule,
                     UpdateAttributes settings, const std::string& name)
    : rule_(rule),
      settings_(settings),
      weights_(std::move(weights)),
      step_(&store.add_state(name + ".step", {}, Category::optimizer_state)) {
  for (const Variable* weight : weights_) {
    for (int moment = 0; moment < moment_count(rule); ++moment) {
      // No further dot in the name, so that the moments count towards the weight's layer.
      moments_.push_back(
          &store.add_state(fmt::format("{}:{}_{}", weight->name, name, moment == 0 ? "first" : "second"),
                           weight->type, Category::optimizer_state));
    }
  }
}

void Optimizer::minimize(Tensor loss, Tensor learning_rate) const { apply(gradients(loss), learning_rate); }

Tensors Optimizer::gradients(Tensor loss) const {
  Tensors weights;
  for (Variable* weight : weights_) weights.push_back(loss.graph().read(*weight));
  return grad(loss, weights);
}

void Optimizer::apply(const Tensors& gradients, Tensor learning_rate) const {
  Graph& graph = learning_rate.graph();
  const Scope phase(graph, Phase::update);
  const Scope layer(graph, step_->layer());
  const Tensor step = graph.read(*step_) + 1.0;
  // Without clipping the norm has no effect, so any finite number can stand in for it.
  Tensors inputs{settings_.clip_norm == kNoClipping ? step : squared_norm(gradients), step, learning_rate};
  auto moment = moments_.begin();
  for (size_t index = 0; index < weights_.size(); ++index) {
    inputs.insert(inputs.end(), {graph.read(*weights_[index]), gradients.at(index)});
    for (int left = moment_count(rule_); left > 0; --left) inputs.push_back(graph.read(**moment++));
  }
  record(op_of(rule_), inputs, settings_);
  assign(graph.read(*step_), step);
}

Tensor learning_rate_input(Graph& graph) { return graph.input(kLearningRate, {}); }
HostTensor learning_rate_tensor(double rate) { return {{}, std::span(&rate, 1)}; }

}  // namespace tally
