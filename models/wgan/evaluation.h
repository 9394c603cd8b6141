#pragma once

#include "engine/runtime/runtime.h"
#include "models/wgan/data.h"
#include "models/wgan/network.h"
#include "models/workload.h"

namespace tally {

/// The generator runs on batches of the training size and on noise that depends on the seed alone, so its
/// norms work as in training and one evaluation compares with the next.
class WganEvaluation {
 public:
  /// Plans its Programs. Without a critic it has no distance.
  WganEvaluation(Runtime& runtime, const Generator& generator, const Critic* critic,
                 const ImageBatchOptions& options);

  /// The critic's mean score for these images, less that for as many fakes.
  double distance(const std::shared_ptr<const ImageSet>& images) const;

  /// Eight rows of eight fakes.
  Image sample_grid() const;
  /// Of the generator alone.
  Inference inference() const;

 private:
  HostTensor noise(int64_t batch) const;

  ImageBatchOptions options_;
  std::unique_ptr<Program> scoring_, sampling_;
};

}  // namespace tally
