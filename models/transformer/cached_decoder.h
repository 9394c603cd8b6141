#pragma once

#include "models/transformer/network.h"
#include "models/translation/search.h"

namespace tally {

/// Decodes a token at a time, and keeps every layer's keys and values on the device. They are written once
/// and never moved: each row lists the entries that it sees, and a hypothesis inherits its parent's list.
///
/// The target's cache is a ring with a block for each step, and no hypothesis outlives a turn of it. The
/// source's has a block for each run of the encoder, which is used again once all its sentences are
/// translated.
class CachedDecoder final : public Decoder {
 public:
  /// It is sized for these sentences, with up to `most_slots` of them under way.
  CachedDecoder(Runtime& runtime, const TransformerNetwork& network, const Sentences& sources,
                const SearchOptions& options, int64_t most_slots);

  std::vector<Program*> programs() override { return {encoder_.get(), step_.get()}; }
  int64_t encode(const Sentences& sources, std::span<const int64_t> upcoming) override;
  void start(int64_t slot, int64_t place, int64_t source_length) override;
  void extend(int64_t row, int64_t parent_row, Token token) override;
  Run step() override;

 private:
  Tensor cache(Graph& graph, const char* side, size_t layer, int64_t entries);
  std::unique_ptr<Program> compile_encoder(Runtime& runtime);
  std::unique_ptr<Program> compile_step(Runtime& runtime);
  std::span<int32_t> row_of(HostTensors& tensors, const std::string& name, int64_t row) const;
  void clear_inputs();
  std::optional<int32_t> free_block();

  const TransformerNetwork& network_;
  Capacity capacity_;
  int64_t most_steps_, steps_ = 0;
  /// The inputs of the step before.
  HostTensors last_inputs_;
  /// The first entry of each waiting sentence.
  std::vector<int32_t> waiting_;
  std::unique_ptr<Program> encoder_, step_;
};

}  // namespace tally
