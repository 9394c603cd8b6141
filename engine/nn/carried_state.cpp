#include "engine/nn/carried_state.h"

#include "engine/runtime/variables.h"

namespace tally {

CarriedState::CarriedState(ParameterStore& store, const std::string& name, int64_t rows, int64_t width,
                           int64_t turns)
    : queue_(&store.add_state(name, {DType::f32, {2 * turns * rows, width}}, Category::feature_maps)),
      turns_(turns) {}

Tensor CarriedState::continue_through(const Lstm& layer, Tensor x, Tensor active, Tensor carries) const {
  Graph& graph = x.graph();
  const Scope scope(graph, queue_->layer());
  Tensors queue = split_evenly(graph.read(*queue_), 2 * turns_);
  LstmState state{cast(queue[0] * carries, x.dtype()), queue[1] * carries};
  const Tensors flags = split_flags(active);
  Tensors outputs;
  for (const Tensor& projected : split_evenly(layer.project(x), active.dim(0))) {
    state = layer.step(projected, state, flags[outputs.size()]);
    outputs.push_back(state.hidden);
  }
  queue.erase(queue.begin(), queue.begin() + 2);
  queue.insert(queue.end(), {cast(state.hidden, DType::f32), state.cell});
  assign(graph.read(*queue_), concat(queue));
  return concat(outputs);
}

std::string CarriedState::save(Device& device) const {
  const HostTensor values = read_variable(device, *queue_);
  return {values.elements<char>().data(), values.bytes.size()};
}

void CarriedState::restore(Device& device, std::string_view& bytes) const {
  HostTensor values(queue_->type);
  require(bytes.size() >= values.bytes.size(), "the saved state of '{}' is cut short", queue_->layer());
  bytes.remove_prefix(bytes.copy(values.elements<char>().data(), values.bytes.size()));
  write_variable(device, *queue_, values);
}

}  // namespace tally
