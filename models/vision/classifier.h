#pragma once

#include <array>

#include "engine/nn/batch_norm.h"
#include "models/workload.h"

// What the image classifiers share: everything but their layers.

namespace tally::vision {

/// What a pass over a batch may need beside the images.
struct Pass {
  NormMode mode;
  /// Gives an f32[rows] of draws in [0, 1), one for each image and new in each step. Empty in evaluation.
  std::function<Tensor()> draw;
  /// Likewise the i32[rows] keys of a Dropout.
  std::function<Tensor()> dropout_keys;
};

/// Normalised images to logits.
using Network = std::function<Tensor(Tensor images, const Pass& pass)>;

/// Adds the global average and the dense layer "fc" to layers that give `channels`.
Network with_average_head(ParameterStore& store, Network features, int64_t channels, int64_t classes);

struct ClassifierForm {
  std::string name, summary;
  int64_t image_size, least_image_size;
  /// Of red, green and blue between 0 and 1, as published weights expect them.
  std::array<double, 3> mean, deviation;
  /// Those that `make_network` reads.
  std::vector<Setting> settings;
  Network (*make_network)(ParameterStore& store, const Settings& settings, int64_t classes);
  /// Published files may hold layers that the model leaves out. Their names start so.
  std::string unused_prefix;
  /// "KEY=VALUE" for each shared setting whose default is not that of ImageNet's recipe.
  std::vector<std::string> recipe;
  int64_t synthetic_classes = 1000, cpu_batch_size = 16, gpu_batch_size = 32;
  int epochs = 10;
};

Model classifier_model(const ClassifierForm& form,
                       std::unique_ptr<Workload> (*make)(Runtime&, const WorkloadOptions&));
/// The form must outlive the workload.
std::unique_ptr<Workload> make_classifier(const ClassifierForm& form, Runtime& runtime,
                                          const WorkloadOptions& options);

template <const ClassifierForm& Form>
Model classifier_model() {
  return classifier_model(Form, [](Runtime& runtime, const WorkloadOptions& options) {
    return make_classifier(Form, runtime, options);
  });
}

}  // namespace tally::vision
