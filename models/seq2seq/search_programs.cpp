#include "models/seq2seq/search_programs.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "datasets/text/pair_batcher.h"

namespace tally {
namespace {

/// Gathering this row reads zeros.
constexpr int32_t kNoRow = -1;

}  // namespace

int64_t evaluation_steps(int64_t steps) {
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(steps, 16)));
}

SearchPrograms::SearchPrograms(Runtime& runtime, const Seq2SeqNetwork& network, const Sizes& sizes)
    : Decoder(sizes.slots, sizes.beam), runtime_(runtime), network_(network), positions_(sizes.positions) {
  for (const char* name : {"tokens", "active", "state_rows", "attended_rows"}) {
    inputs_[name] = HostTensor({DType::i32, {rows()}});
  }
  inputs_["memory_rows"] = HostTensor({DType::i32, {sizes.positions * sizes.slots}});
  inputs_["mask"] = HostTensor({DType::i32, {sizes.positions, sizes.slots}});
  reset_inputs();
}

std::unique_ptr<Program> SearchPrograms::compile_encoder(int64_t steps) {
  Graph graph = runtime_.new_graph();
  const TensorType type{DType::i32, {steps, slots}};
  const Tensor source = graph.input("source", type);
  const auto [memory, state] = network_.encode(source, graph.input("source_mask", type));
  const auto keep = [&](const std::string& name, Tensor x) {
    assign(graph.read(variable("waiting_" + name, x.type())), x);
  };
  for (const auto& [name, part] : {std::pair{"keys", memory.keys}, {"values", memory.values}}) {
    const int64_t width = part.dim(2);
    const int64_t padding = (positions_ - steps) * slots;
    const Tensor flat = reshape(part, {steps * slots, width});
    keep(name, padding > 0 ? concat({zeros(graph, {part.dtype(), {padding, width}}), flat}) : flat);
  }
  layers_ = state.layers.size();
  for (size_t layer = 0; layer < layers_; ++layer) {
    keep(fmt::format("hidden{}", layer), state.layers[layer].hidden);
    keep(fmt::format("cell{}", layer), state.layers[layer].cell);
  }
  return runtime_.compile(graph);
}

std::unique_ptr<Program> SearchPrograms::compile_step() {
  Graph graph = runtime_.new_graph();
  std::map<std::string, Tensor> in = declare_inputs(graph);
  const auto kept = [&](const std::string& name) { return graph.read(variables_.at(name)); };
  // Indices past the slots' own rows reach the waiting sentences'.
  const auto gather = [&](const std::string& name, Tensor indices) {
    const Tensor waiting = kept("waiting_" + name);
    const Tensor own = graph.read(variable(name, {waiting.dtype(), {indices.dim(0), waiting.dim(1)}}));
    return gather_rows(concat({own, waiting}), indices, own.dtype());
  };
  const auto gather_memory = [&](const std::string& name) {
    const Tensor rows = gather(name, in["memory_rows"]);
    assign(kept(name), rows);
    return reshape(rows, {positions_, slots, rows.dim(1)});
  };

  Seq2SeqNetwork::DecoderState state;
  for (size_t layer = 0; layer < layers_; ++layer) {
    state.layers.push_back({gather(fmt::format("hidden{}", layer), in["state_rows"]),
                            gather(fmt::format("cell{}", layer), in["state_rows"])});
  }
  const Tensor attended = graph.read(variable("attended", state.layers.back().hidden.type()));
  state.attended = gather_rows(attended, in["attended_rows"], attended.dtype());
  const Seq2SeqNetwork::Memory memory{gather_memory("keys"), gather_memory("values"), in["mask"]};
  state = network_.decode_step(memory, state, network_.project_tokens(in["tokens"]), in["active"]);
  for (size_t layer = 0; layer < layers_; ++layer) {
    assign(kept(fmt::format("hidden{}", layer)), state.layers[layer].hidden);
    assign(kept(fmt::format("cell{}", layer)), state.layers[layer].cell);
  }
  assign(attended, state.attended);

  output_candidates(network_.logits(state));
  return runtime_.compile(graph);
}

std::vector<Program*> SearchPrograms::programs() {
  std::vector<Program*> all;
  for (int64_t steps = 0; steps < positions_;) {
    steps = std::min(evaluation_steps(steps + 1), positions_);
    if (!encoders_[steps]) encoders_[steps] = compile_encoder(steps);
    all.push_back(encoders_[steps].get());
  }
  if (!step_) step_ = compile_step();
  all.push_back(step_.get());
  return all;
}

int64_t SearchPrograms::encode(const Sentences& sources, std::span<const int64_t> upcoming) {
  const auto chosen = take(upcoming, slots);
  int64_t steps = 0;
  for (const int64_t index : chosen) steps = std::max(steps, sources.length(index));
  steps = std::min(evaluation_steps(steps), positions_);
  std::unique_ptr<Program>& encoder = encoders_[steps];
  if (!encoder) encoder = compile_encoder(steps);
  if (!step_) step_ = compile_step();
  encoder->run(source_tensors(sources, chosen, steps, slots));
  return std::ssize(chosen);
}

void SearchPrograms::start(int64_t slot, int64_t place, int64_t source_length) {
  const std::span<int32_t> memory_rows = input("memory_rows");
  const std::span<int32_t> mask = input("mask");
  for (int64_t position = 0; position < positions_; ++position) {
    memory_rows[position * slots + slot] = static_cast<int32_t>((positions_ + position) * slots + place);
    mask[position * slots + slot] = position >= positions_ - source_length ? 1 : 0;
  }
  extend(slot, rows() + place, Vocabulary::kStart);
  input("attended_rows")[slot] = kNoRow;
}

void SearchPrograms::extend(int64_t row, int64_t parent_row, Token token) {
  input("tokens")[row] = token;
  input("active")[row] = 1;
  input("state_rows")[row] = input("attended_rows")[row] = static_cast<int32_t>(parent_row);
}

Run SearchPrograms::step() {
  const Run run = step_->run(inputs_);
  reset_inputs();
  return run;
}

void SearchPrograms::reset_inputs() {
  std::ranges::fill(input("active"), 0);
  const std::span<int32_t> memory_rows = input("memory_rows");
  std::iota(memory_rows.begin(), memory_rows.end(), 0);
}

}  // namespace tally
