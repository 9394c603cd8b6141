#pragma once

#include "engine/core/host_tensor.h"
#include "tests/support/programs.h"

namespace tally::test {

/// A model at a size that trains an epoch of a few steps in a moment.
struct SmallModel {
  std::string name, settings;
  int64_t batch_size;
  /// With batch norm, a sample's gradient depends on which others share its rank.
  bool couples_samples = false;

  /// The options that choose it, on the CPU and deterministic, at that many times its batch.
  Words words(int64_t times = 1) const;
};

const std::vector<SmallModel>& small_models();
const SmallModel& small_model(const std::string& name);

/// The base of suites that run on each; see TALLY_ON_EACH_MODEL.
class ModelTest : public testing::TestWithParam<std::string> {
 protected:
  const SmallModel& model = small_model(GetParam());
  ScratchFolder folder;
};
Words small_model_names();

/// Runs bench_train, and fails the test unless it ends well.
Outcome succeed(const Words& words, const Words& environment = {});

/// How far `actual` lies from `expected`, as a share of how far that lies from `start`. Statistics are left
/// out.
double share_of_change(const std::filesystem::path& actual, const std::filesystem::path& expected,
                       const HostTensors& start);
HostTensors starting_weights(const SmallModel& model);

}  // namespace tally::test

#define TALLY_ON_EACH_MODEL(Suite)                                                           \
  INSTANTIATE_TEST_SUITE_P(Of, Suite, testing::ValuesIn(::tally::test::small_model_names()), \
                           [](const auto& model) { return model.param; })
