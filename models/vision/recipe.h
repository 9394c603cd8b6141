#pragma once

#include "datasets/image/image_batches.h"
#include "models/vision/classifier.h"

namespace tally::vision {

/// A linear warm-up, then tenfold drops or half a cosine.
struct Schedule {
  double peak, warmup_epochs, epochs;
  bool cosine;

  /// For a step counted from 0.
  double rate(int64_t step, int64_t steps_per_epoch) const;
};

/// How a classifier is trained and scored.
struct Recipe {
  ImageBatchOptions training, evaluation;
  Schedule schedule;
  double momentum, weight_decay;
};

Settings default_settings(const ClassifierForm& form);
Recipe read_recipe(const ClassifierForm& form, const WorkloadOptions& options);
/// Those of `--data`, or synthetic ones.
ImageData read_images(const WorkloadOptions& options);

}  // namespace tally::vision
