#include "engine/ops/pointwise_batch.h"

namespace tally {
namespace {

Tensors one_by_one(const Node& node, const Tensors& inputs) {
  const auto& [expression, types] = node.as<PointwiseBatchAttributes>();
  require(!types.empty() && types.size() <= PointwiseBatchAttributes::kMostMembers &&
              inputs.size() % types.size() == 0,
          "wrong input or result count");
  const auto each = std::ssize(inputs) / std::ssize(types);
  Tensors results;
  auto next = inputs.begin();
  for (const TensorType& type : types) {
    results.push_back(
        record(kPointwise, {next, next + each}, PointwiseAttributes{expression, type}).output());
    next += each;
  }
  return results;
}

Types infer(const Node& node) {
  Graph graph;
  const std::vector<const Node*> members = record_members(graph, node);
  for (const Node* member : members)
    require(pointwise_form(*member) == pointwise_form(*members[0]), "its members differ in form");
  return node.as<PointwiseBatchAttributes>().types;
}

double flops(const Node& node) {
  Graph graph;
  double total = 0;
  for (const Node* member : record_members(graph, node)) total += member->flops();
  return total;
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  Graph graph;
  const Node& first = *record_members(graph, node)[0];
  return kPointwise.input_range(first, input % static_cast<int>(first.inputs.size()));
}

}  // namespace

const Op kPointwiseBatch{.name = "pointwise_batch",
                         .infer = infer,
                         .decompose = one_by_one,
                         .flops = flops,
                         .input_range = input_range};

std::string pointwise_form(const Node& pointwise) {
  const BroadcastLayout layout = broadcast_layout(pointwise);
  std::string form = fmt::format("{} {} {} {}", pointwise.attributes.description(), pointwise.types[0].dtype,
                                 layout.extents.size(), layout.extents.back() % kPointwisePack == 0);
  for (size_t input = 0; input < pointwise.inputs.size(); ++input)
    form += fmt::format(" {} {}", pointwise.inputs[input].dtype(), layout.strides[input].back() == 0);
  return form;
}

std::vector<const Node*> record_members(Graph& graph, const Node& batch) {
  Tensors inputs;
  for (const Tensor& input : batch.inputs) inputs.push_back(graph.input({}, input.type()));
  std::vector<const Node*> members;
  for (const Tensor& result : one_by_one(batch, inputs)) members.push_back(&result.node());
  return members;
}

}  // namespace tally
