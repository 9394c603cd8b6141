#include "benchmarks/harness/options.h"
#include "benchmarks/harness/session.h"
#include "engine/runtime/backends.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

std::vector<double> first_losses(Device& device, const SmallModel& model) {
  Session session(device, {.model = model.name,
                           .settings = split_at_commas(model.settings),
                           .batch_size = 2,
                           .runtime = {.tuning = {.deterministic = true}}});
  session.prepare();
  std::vector<double> losses(3);
  for (double& loss : losses) loss = session.workload().train(session.workload().next_batch()).loss();
  return losses;
}

/// Unlike a comparison with PyTorch, this has dropout on, and runs on the simulated GPU too.
class SameOnCuda : public testing::TestWithParam<std::string> {};

TEST_P(SameOnCuda, AsOnTheCpuOverSomeUpdates) {
  const auto gpu = device_or_skip("Cuda");
  if (!gpu) return;
  const SmallModel& model = small_model(GetParam());
  const std::vector<double> expected = first_losses(*open_device("cpu", 1), model);
  for (size_t step = 0; const double loss : first_losses(*gpu, model)) {
    EXPECT_NEAR(loss, expected[step], 1e-5) << "step " << step;
    ++step;
  }
}

INSTANTIATE_TEST_SUITE_P(Of, SameOnCuda, testing::Values("rnn_lm", "vgg16"),
                         [](const auto& model) { return model.param; });

}  // namespace
}  // namespace tally::test
