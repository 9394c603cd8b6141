#pragma once

#include "datasets/image/image_batches.h"
#include "engine/ops/update.h"
#include "models/vision/classifier.h"

namespace tally::vision {

/// A linear warm-up, then tenfold drops, half a cosine or a line down to zero.
struct Schedule {
  enum class Form : uint8_t { steps, cosine, linear };
  double peak, warmup_epochs, epochs;
  Form form;

  /// For a step counted from 0.
  double rate(int64_t step, int64_t steps_per_epoch) const;
};

/// How a classifier is trained and scored.
struct Recipe {
  ImageBatchOptions training, evaluation;
  Schedule schedule;
  UpdateRule rule;
  UpdateAttributes update;
  double label_smoothing;
};

Settings default_settings(const ClassifierForm& form);
Recipe read_recipe(const ClassifierForm& form, const WorkloadOptions& options);
/// Those of `--data`, or synthetic ones.
ImageData read_images(const WorkloadOptions& options, int64_t synthetic_classes = 1000);

}  // namespace tally::vision
