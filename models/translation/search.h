#pragma once

#include "datasets/text/corpus.h"
#include "engine/runtime/runtime.h"
#include "models/translation/beam.h"

namespace tally {

/// The device's side of a beam search. Each of `slots` sentences has `beam` rows: hypothesis h of slot s is
/// row h * slots + s. The slots need not be at the same step: when one finishes, an encoded sentence that is
/// waiting takes its place.
class Decoder {
 public:
  Decoder(int64_t slot_count, int64_t beam_size) : slots(slot_count), beam(beam_size) {}
  virtual ~Decoder() = default;

  /// Makes the first few of `upcoming` the waiting sentences, and says how many. That may be none while some
  /// slot is still at work.
  virtual int64_t encode(const Sentences& sources, std::span<const int64_t> upcoming) = 0;
  /// In the next step, the slot starts on the waiting sentence at `place`, in its first row.
  virtual void start(int64_t slot, int64_t place, int64_t source_length) = 0;
  /// In the next step, `row` feeds `token` to the state that `parent_row` reached in the last.
  virtual void extend(int64_t row, int64_t parent_row, Token token) = 0;
  /// Has the outputs of `output_candidates`. Rows that were neither started nor extended give nothing of use.
  virtual Run step() = 0;

  /// Plans all that it may run, and allocates nothing.
  virtual std::vector<Program*> programs() = 0;
  /// What it keeps between them, once they are planned.
  int64_t state_bytes() const;

  const int64_t slots, beam;

 protected:
  int64_t rows() const { return slots * beam; }
  /// Makes each row's most likely tokens, and their log probabilities, the graph's outputs.
  void output_candidates(Tensor logits) const;

  /// The state of that name, which is made when it is first asked for.
  Variable& variable(const std::string& name, const TensorType& type);

  std::map<std::string, Tensor> declare_inputs(Graph& graph) const;
  std::span<int32_t> input(const std::string& name) { return inputs_.at(name).elements<int32_t>(); }

  std::map<std::string, Variable> variables_;
  /// Of the next step.
  HostTensors inputs_;
};

/// The best translation that the search finds for each sentence, in the sentences' order.
std::vector<std::vector<Token>> beam_search(Decoder& decoder, const Sentences& sources,
                                            const SearchOptions& options);

/// The numbers below `count`.
std::vector<int64_t> longest_first(int64_t count, const std::function<int64_t(int64_t)>& length);
/// Removes and gives up to `count` from the front.
std::span<const int64_t> take(std::span<const int64_t>& indices, int64_t count);

}  // namespace tally
