#pragma once

#include "datasets/questions/question_batches.h"
#include "engine/nn/parameters.h"
#include "engine/ops/dropout.h"

namespace tally {

/// The documents or the queries of a batch, as question_batches.h lays them out.
struct TextInput {
  Tensor words, lengths;
  /// Broadcasts against [query, batch, document].
  Tensor mask;
  /// One a site. They drop nothing in evaluation.
  std::vector<Dropout> dropouts;

  /// [steps * batch, width] as [steps, batch, width].
  Tensor by_sample(Tensor rows) const;
};

struct ReaderInputs {
  TextInput document, query;
  /// Of each word of the documents, if the reader uses them.
  Tensor features;
};

/// A network that answers a question by pointing at words of a document.
class Reader {
 public:
  virtual ~Reader() = default;

  /// f32[targets, batch, document]: the logarithms of a distribution over positions for each target.
  virtual Tensor point(const ReaderInputs& inputs) const = 0;

  /// One question's rows of that, each as long as its document.
  using Pointers = std::vector<std::span<const float>>;
  virtual std::string answer(const Question& question, const Pointers& pointers) const = 0;
};

/// Takes logarithms of probabilities, and makes them impossible where the mask is 0.
Tensor only_where(Tensor mask, Tensor logarithms);
/// In f32, over the places on that axis where the mask is not 0. Finite even if there are none.
Tensor log_softmax(Tensor scores, int axis, Tensor mask);

}  // namespace tally
