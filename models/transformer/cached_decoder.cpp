#include "models/transformer/cached_decoder.h"

#include <bit>
#include <numeric>

#include "engine/ops/attention_cache.h"

namespace tally {
namespace {

constexpr int32_t kNothing = -1;
constexpr int32_t kSourceBlocks = 3;
// Enough rows for matrix products to run at full speed, unless their cache would take more memory than this.
constexpr int64_t kMostRows = 256;
constexpr int64_t kMostCacheBytes = 256 << 20;

int64_t slots_for(const Runtime& runtime, const TransformerSizes& sizes, const Sentences& sources,
                  const SearchOptions& options) {
  const int64_t bytes_a_row = options.most_steps(sources.longest()) * sizes.layers * 2 * sizes.width *
                              size_of(compute_dtype(runtime.options().precision));
  return std::min(std::min(kMostRows, kMostCacheBytes / bytes_a_row) / options.beam, sources.size());
}

/// For about as many sentences as there are slots.
Capacity encoder_capacity(const Sentences& sources, int64_t slots) {
  const int64_t longest = std::max<int64_t>(sources.longest(), 1);
  const int64_t rows = std::max(longest, slots * sources.token_count() / sources.size());
  return {.source_rows = static_cast<int64_t>(std::bit_ceil<uint64_t>(rows)),
          .sentences = 2 * slots,
          .longest = longest};
}

}  // namespace

CachedDecoder::CachedDecoder(Runtime& runtime, const TransformerNetwork& network, const Sentences& sources,
                             const SearchOptions& options, int64_t most_slots)
    : Decoder(std::clamp<int64_t>(slots_for(runtime, network.sizes(), sources, options), 1, most_slots),
              options.beam),
      network_(network),
      capacity_(encoder_capacity(sources, slots)),
      most_steps_(options.most_steps(sources.longest())) {
  inputs_["tokens"] = inputs_["positions"] = HostTensor({DType::i32, {rows()}});
  inputs_["target_entries"] = HostTensor({DType::i32, {rows(), most_steps_}});
  inputs_["source_entries"] = HostTensor({DType::i32, {rows(), capacity_.longest}});
  inputs_["block"] = HostTensor({DType::i32, {1}});
  clear_inputs();
  encoder_ = compile_encoder(runtime);
  step_ = compile_step(runtime);
}

Tensor CachedDecoder::cache(Graph& graph, const char* side, size_t layer, int64_t entries) {
  return graph.read(
      variable(fmt::format("{}{}", side, layer), {graph.dtype(), {entries, 2 * network_.sizes().width}}));
}

std::unique_ptr<Program> CachedDecoder::compile_encoder(Runtime& runtime) {
  Graph graph = runtime.new_graph();
  const Tensor block = graph.input("block", inputs_.at("block").type);
  const Tensors memory =
      network_.encode(TransformerNetwork::Side::input(graph, "source", capacity_.source_rows, capacity_));
  for (size_t layer = 0; layer < memory.size(); ++layer) {
    store_block(cache(graph, "source", layer, kSourceBlocks * capacity_.source_rows), memory[layer], block);
  }
  return runtime.compile(graph);
}

std::unique_ptr<Program> CachedDecoder::compile_step(Runtime& runtime) {
  Graph graph = runtime.new_graph();
  std::map<std::string, Tensor> in = declare_inputs(graph);
  const TransformerSizes& sizes = network_.sizes();
  const auto to_target = [&](size_t layer, Tensor projected) {
    const Tensors parts = split(projected, {sizes.width, 2 * sizes.width}, 1);
    const Tensor earlier = cache(graph, "target", layer, most_steps_ * rows());
    store_block(earlier, parts[1], in["block"]);
    return cached_attention(parts[0], earlier, in["target_entries"], sizes.heads, parts[1]);
  };
  const auto to_source = [&](size_t layer, Tensor queries) {
    return cached_attention(queries, cache(graph, "source", layer, kSourceBlocks * capacity_.source_rows),
                            in["source_entries"], sizes.heads);
  };
  DropoutSites none;
  output_candidates(
      network_.logits(network_.decode(in["tokens"], in["positions"], to_target, to_source, none)));
  return runtime.compile(graph);
}

std::span<int32_t> CachedDecoder::row_of(HostTensors& tensors, const std::string& name, int64_t row) const {
  const std::span<int32_t> all = tensors.at(name).elements<int32_t>();
  const int64_t columns = std::ssize(all) / rows();
  return all.subspan(row * columns, columns);
}

void CachedDecoder::clear_inputs() {
  for (auto& [name, tensor] : inputs_) std::ranges::fill(tensor.elements<int32_t>(), kNothing);
}

std::optional<int32_t> CachedDecoder::free_block() {
  for (int32_t block = 0; block < kSourceBlocks; ++block) {
    const auto is_inside = [&](int32_t entry) {
      return entry != kNothing && entry / capacity_.source_rows == block;
    };
    if (std::ranges::none_of(input("source_entries"), is_inside)) return block;
  }
  return std::nullopt;
}

int64_t CachedDecoder::encode(const Sentences& sources, std::span<const int64_t> upcoming) {
  const std::optional<int32_t> block = free_block();
  if (!block) return 0;
  waiting_.clear();
  int64_t used = 0;
  for (const int64_t index : upcoming | std::views::take(capacity_.sentences)) {
    if (used + sources.length(index) > capacity_.source_rows) break;
    waiting_.push_back(static_cast<int32_t>(*block * capacity_.source_rows + used));
    used += sources.length(index);
  }
  HostTensors tensors = pack_sources(sources, upcoming.first(waiting_.size()), capacity_);
  (tensors["block"] = inputs_.at("block")).elements<int32_t>()[0] = *block;
  encoder_->run(tensors);
  return std::ssize(waiting_);
}

void CachedDecoder::start(int64_t slot, int64_t place, int64_t source_length) {
  input("tokens")[slot] = Vocabulary::kStart;
  input("positions")[slot] = 0;
  const std::span<int32_t> entries = row_of(inputs_, "source_entries", slot).first(source_length);
  std::iota(entries.begin(), entries.end(), waiting_[place]);
}

void CachedDecoder::extend(int64_t row, int64_t parent_row, Token token) {
  for (const char* name : {"positions", "source_entries", "target_entries"}) {
    std::ranges::copy(row_of(last_inputs_, name, parent_row), row_of(inputs_, name, row).begin());
  }
  input("tokens")[row] = token;
  const int32_t parent_position = input("positions")[row]++;
  row_of(inputs_, "target_entries", row)[parent_position] =
      static_cast<int32_t>((steps_ - 1) % most_steps_ * rows() + parent_row);
}

Run CachedDecoder::step() {
  input("block")[0] = static_cast<int32_t>(steps_++ % most_steps_);
  last_inputs_ = inputs_;
  clear_inputs();
  return step_->run(last_inputs_);
}

}  // namespace tally
