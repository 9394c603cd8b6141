#include "engine/nn/adam.h"

#include "engine/ops/ops.h"
#include "engine/runtime/variables.h"

namespace tally {

Adam::Adam(ParameterStore& store, std::vector<Variable*> weights, double learning_rate,
           AdamAttributes settings, const std::string& name)
    : settings_(settings),
      weights_(std::move(weights)),
      step_(&store.add_state(name + ".step", {}, Category::optimizer_state)),
      learning_rate_(&store.add_state(name + ".learning_rate", {}, Category::optimizer_state,
                                      [=](int64_t, std::span<double> rate) { rate[0] = learning_rate; })) {
  for (const Variable* weight : weights_) {
    // No further dot in the name, so that the moments count towards the weight's layer.
    const auto add_moment = [&](const char* which) {
      return &store.add_state(fmt::format("{}:{}_{}", weight->name, name, which), weight->type,
                              Category::optimizer_state);
    };
    first_moments_.push_back(add_moment("first"));
    second_moments_.push_back(add_moment("second"));
  }
}

void Adam::minimize(Tensor loss) const {
  Graph& graph = loss.graph();
  Tensors weights;
  for (Variable* weight : weights_) weights.push_back(graph.read(*weight));
  const Tensors gradients = grad(loss, weights);

  const Scope phase(graph, Phase::update);
  const Scope layer(graph, step_->layer());
  const Tensor step = graph.read(*step_) + 1.0;
  Tensors inputs{squared_norm(gradients), step, graph.read(*learning_rate_)};
  for (size_t index = 0; index < weights.size(); ++index) {
    inputs.insert(inputs.end(), {weights[index], gradients[index], graph.read(*first_moments_[index]),
                                 graph.read(*second_moments_[index])});
  }
  record(kAdam, inputs, settings_);
  assign(graph.read(*step_), step);
}

void Adam::set_learning_rate(Device& device, double rate) const {
  write_variable(device, *learning_rate_, HostTensor({}, std::span(&rate, 1)));
}

}  // namespace tally
