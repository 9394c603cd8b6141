#include "engine/runtime/immediate.h"

#include <algorithm>

#include "engine/ops/leaves.h"
#include "engine/runtime/variables.h"

namespace tally {

Immediate::Immediate(Runtime& runtime) : runtime_(runtime), graph_(runtime.new_graph()) {
  graph_.on_record = [this](const Node& node) { run(node); };
}

Tensor Immediate::tensor(HostTensor values) {
  const Tensor x = graph_.input(std::to_string(graph_.tensor_count()), values.type);
  values_[x.id()] = std::move(values);
  return x;
}

void Immediate::run(const Node& node) {
  if (node.is(kInput)) return;
  if (node.is(kVariable)) {
    values_[node.output().id()] = read_variable(runtime_.device(), *node.as<VariableAttributes>().variable);
    return;
  }

  Graph alone = runtime_.new_graph();
  alone.origin = node.origin;
  const std::vector<int> updated = node.updated_inputs();
  Tensors inputs;
  HostTensors given;
  for (const Tensor& input : node.inputs) {
    const std::string name = std::to_string(inputs.size());
    if (std::ranges::contains(updated, std::ssize(inputs)) && input.node().is(kVariable)) {
      inputs.push_back(alone.read(*input.node().as<VariableAttributes>().variable));
    } else {
      inputs.push_back(alone.input(name, input.type()));
      given[name] = value(input);
    }
  }
  for (const Tensor& output : alone.record(*node.op, inputs, node.attributes).outputs()) {
    alone.output(std::to_string(output.index()), output);
  }

  const std::unique_ptr<Program> program = runtime_.compile(alone);
  const Run result = program->run(given);
  for (const Tensor& output : node.outputs())
    values_[output.id()] = result.read(std::to_string(output.index()));
  runtime_.device().synchronize();
}

}  // namespace tally
