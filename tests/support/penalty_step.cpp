#include "tests/support/penalty_step.h"

#include "models/wgan/losses.h"
#include "models/wgan/network.h"

namespace tally::test {

std::unique_ptr<TrainingStep> penalty_step(GraphOptions options) {
  auto step = std::make_unique<TrainingStep>();
  Graph& graph = step->graph = Graph(options);
  const auto input = [&](const std::string& name, const TensorType& type) {
    step->inputs[name] = random_tensor(type, Random(2).fork(name));
    return graph.input(name, type);
  };
  const Tensor real = input("real", {graph.dtype(), {1, 8, 8, 3}});
  const Tensor fake = input("fake", real.type());
  // Wide for its images, so that filter gradients merge.
  const Critic critic(step->store, {.side = 8, .width = 8});
  Tensors weights;
  for (Variable* weight : step->store.weights()) {
    // Exact in bf16, since packing rounds them.
    step->inputs[weight->name] = random_tensor(weight->type, Random(2).fork(weight->name));
    weights.push_back(graph.read(*weight));
  }
  const Tensors first =
      grad(gradient_penalty(critic, real, fake, input("mixing", {DType::f32, {1}})), weights);
  const Tensors second = grad(generator_loss(critic, concat({real, fake})), weights);
  for (size_t index = 0; index < weights.size(); ++index) {
    graph.output(std::to_string(index), first[index] + second[index]);
  }
  return step;
}

}  // namespace tally::test
