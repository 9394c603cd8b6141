#include "engine/ops/leaves.h"

namespace tally {

const Op kInput{
    .name = "input",
    .infer = [](const Node& node) { return Types{node.as<InputAttributes>().type}; },
    .flops = no_flops,
};

const Op kVariable{
    .name = "variable",
    .infer = [](const Node& node) { return Types{node.as<VariableAttributes>().variable->type}; },
    .flops = no_flops,
};

const Op kAssign{
    .name = "assign",
    .infer =
        [](const Node& node) {
          require(node.inputs[0].type() == node.inputs[1].type(), "the value must have the variable's type");
          return Types{};
        },
    .bytes = [](const Node& node) { return 2.0 * static_cast<double>(node.inputs[0].type().bytes()); },
    .updated_inputs = [](const Node&) { return std::vector{0}; },
};

void assign(Tensor variable, Tensor value) { record(kAssign, {variable, value}); }

}  // namespace tally
