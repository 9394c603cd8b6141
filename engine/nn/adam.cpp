#include "engine/nn/adam.h"

#include "engine/runtime/variables.h"

namespace tally {

Adam::Adam(ParameterStore& store, std::vector<Variable*> weights, double learning_rate,
           UpdateAttributes settings, const std::string& name)
    : optimizer_(store, std::move(weights), UpdateRule::adam, settings, name),
      learning_rate_(&store.add_state(name + ".learning_rate", {}, Category::optimizer_state,
                                      [=](int64_t, std::span<double> rate) { rate[0] = learning_rate; })) {}

void Adam::set_learning_rate(Device& device, double rate) const {
  write_variable(device, *learning_rate_, learning_rate_tensor(rate));
}

}  // namespace tally
