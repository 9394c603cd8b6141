#pragma once

#include "datasets/image/image_batches.h"
#include "models/workload.h"

namespace tally::vision {

/// Each row's cross-entropy, from f32 logits and the graph's new input "labels".
Tensor cross_entropies(Tensor logits, double label_smoothing = 0);

/// A classifier's forward-only Program, and what is done with its guesses.
class Scorer {
 public:
  /// `logits` is in a graph of the runtime, and comes from the input "images".
  Scorer(Runtime& runtime, Tensor logits, const ImageBatchOptions& options);

  /// The ranks share the images out. The outputs have a line an image: its name and class, then the best
  /// guesses with their logits.
  Quality score(const std::shared_ptr<const ImageSet>& images, const std::vector<std::string>& classes,
                const std::optional<std::filesystem::path>& outputs, Ranks& ranks) const;
  Inference inference(const std::shared_ptr<const ImageSet>& images) const;
  /// As a RequestSource gives it. The answers are the best guesses.
  Batch answered_request(const ImageSet& images, int64_t index) const;

 private:
  Batch request(const ImageSet& images, int64_t index) const;

  ImageBatchOptions options_;
  std::unique_ptr<Program> program_;
};

}  // namespace tally::vision
