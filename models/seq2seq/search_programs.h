#pragma once

#include "models/seq2seq/network.h"
#include "models/translation/search.h"

namespace tally {

/// Evaluation pads to few lengths, because each new shape has to be tuned.
int64_t evaluation_steps(int64_t steps);

class SearchPrograms final : public Decoder {
 public:
  struct Sizes {
    int64_t slots, beam;
    /// At least the longest source.
    int64_t positions;
  };

  SearchPrograms(Runtime& runtime, const Seq2SeqNetwork& network, const Sizes& sizes);

  std::vector<Program*> programs() override;
  int64_t encode(const Sentences& sources, std::span<const int64_t> upcoming) override;
  void start(int64_t slot, int64_t place, int64_t source_length) override;
  void extend(int64_t row, int64_t parent_row, Token token) override;
  Run step() override;

 private:
  std::unique_ptr<Program> compile_encoder(int64_t steps);
  std::unique_ptr<Program> compile_step();
  void reset_inputs();

  Runtime& runtime_;
  const Seq2SeqNetwork& network_;
  int64_t positions_;
  size_t layers_ = 0;
  std::map<int64_t, std::unique_ptr<Program>> encoders_;
  std::unique_ptr<Program> step_;
};

}  // namespace tally
