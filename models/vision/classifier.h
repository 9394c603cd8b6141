#pragma once

#include <array>

#include "engine/nn/batch_norm.h"
#include "models/workload.h"

// What the image classifiers share: everything but the layers before the global average.

namespace tally::vision {

struct Features {
  std::function<Tensor(Tensor images, NormMode mode)> of;
  int64_t channels;
};

struct ClassifierForm {
  std::string name, summary;
  int64_t image_size, least_image_size;
  /// Of red, green and blue between 0 and 1, as published weights expect them.
  std::array<double, 3> mean, deviation;
  /// Those that `make_features` reads.
  std::vector<Setting> settings;
  Features (*make_features)(ParameterStore& store, const Settings& settings);
  /// Published files may hold layers that the model leaves out. Their names start so.
  std::string unused_prefix;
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
