#pragma once

#include "datasets/text/corpus.h"
#include "engine/runtime/runtime.h"
#include "models/seq2seq/network.h"

namespace tally {

/// Evaluation pads to few lengths, because each new shape has to be tuned.
int64_t evaluation_steps(int64_t steps);

/// The device's side of the beam search. Each of `slots` sentences has `beam` rows: hypothesis h of slot s
/// is row h * slots + s. The slots need not be at the same step: when one finishes, an encoded sentence that
/// is waiting takes its place.
class SearchPrograms {
 public:
  struct Sizes {
    int64_t slots, beam;
    /// At least the longest source.
    int64_t positions;
  };
  /// Each row's most likely next tokens, best first: i32 and f32 [rows, candidates].
  struct Candidates {
    HostTensor tokens, log_probabilities;
  };

  SearchPrograms(Runtime& runtime, const Seq2SeqNetwork& network, const Sizes& sizes);

  /// Plans the largest Programs without allocating, and gives the bytes of their state.
  int64_t plan();

  /// Makes these sentences, at most one a slot, the waiting ones.
  void encode(const Sentences& sources, std::span<const int64_t> chosen);

  /// In the next step, the slot starts on the waiting sentence at `place`, in its first row.
  void start(int64_t slot, int64_t place, int64_t source_length);
  /// In the next step, `row` feeds `token` to the state that `parent_row` reached in the last.
  void extend(int64_t row, int64_t parent_row, Token token);
  /// Waits for the device. Rows that were neither started nor extended give nothing of use.
  Candidates step();

 private:
  Variable& variable(const std::string& name, const TensorType& type);
  std::unique_ptr<Program> compile_encoder(int64_t steps);
  std::unique_ptr<Program> compile_step();
  std::span<int32_t> input(const std::string& name) { return inputs_.at(name).elements<int32_t>(); }
  void reset_inputs();

  Runtime& runtime_;
  const Seq2SeqNetwork& network_;
  Sizes sizes_;
  int64_t rows_;
  size_t layers_ = 0;
  std::map<std::string, Variable> variables_;
  std::map<int64_t, std::unique_ptr<Program>> encoders_;
  std::unique_ptr<Program> step_;
  HostTensors inputs_;
};

}  // namespace tally
