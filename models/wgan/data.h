#pragma once

#include "datasets/image/image_batches.h"

namespace tally {

struct WganImages {
  std::shared_ptr<const ImageSet> train;
  /// Null if there are too few images to spare any.
  std::shared_ptr<const ImageSet> held_out;
  std::vector<std::string> notes;
};

/// Holds out a tenth of the images, but at most `most_held_out`: the same ones in every run.
WganImages read_wgan_images(const std::filesystem::path& folder, int64_t most_held_out);

WganImages synthetic_wgan_images(int64_t train, int64_t held_out, uint64_t seed);

/// The generator's input: f32[rows, kNoise] of standard normals, from row `first` of a larger batch on.
HostTensor draw_noise(const Random& random, int64_t rows, int64_t first = 0);

/// A batch holds "noise" for the generator's update, and for each of the critic's, numbered from 0,
/// "images.N" (bytes), "noise.N" and "mixing.N" (uniform in [0, 1)).
class WganBatches {
 public:
  /// With `epoch_steps` of 0, an epoch shows the critic each image about once.
  /// `options.draws` is the number of the critic's updates.
  WganBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options,
              int64_t epoch_steps);

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  Batch next();

 private:
  TrainingImageBatches images_;
  int64_t batch_size_, critic_updates_, steps_per_epoch_;
  Random random_;
};

/// The tensors of one of the critic's updates, under the names of update 0.
HostTensors critic_inputs(const Batch& batch, int64_t update);

}  // namespace tally
