#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/session.h"
#include "engine/nn/safetensors.h"
#include "tests/support/support.h"

namespace tally {
namespace {

Configuration small_seq2seq() {
  return {.model = "seq2seq",
          .settings = {"hidden=48", "length=7", "source_vocabulary=61", "target_vocabulary=53", "pairs=512",
                       "learning_rate=3e-3"},
          .batch_size = 12};
}

/// A small network's starting weights leave the attention flat, and its gradients too near zero to judge.
HostTensors enlarged_weights(Device& device, const Configuration& configuration) {
  HostTensors weights = Session(device, configuration).workload().parameters().read_weights(device);
  for (auto& [name, tensor] : weights) {
    if (name.ends_with(".bias")) continue;
    for (float& value : tensor.elements<float>()) value *= 4;
  }
  return weights;
}

class MatchesPytorch : public testing::TestWithParam<std::tuple<std::string, std::string, std::string>> {};

TEST_P(MatchesPytorch, InLossGradientsAndUpdates) {
  const auto& [device_name, precision, optimize] = GetParam();
  const auto device = test::device_or_skip(device_name);
  if (!device) return;
  Configuration configuration = small_seq2seq();
  configuration.runtime.precision = parse_precision(precision);
  configuration.runtime.optimize = optimize == "all";
  const test::ScratchFolder folder;
  configuration.weights = folder / "weights.safetensors";
  write_safetensors(*configuration.weights, enlarged_weights(*device, configuration));

  const std::vector<Agreement> agreements = compare_with(Framework::pytorch, *device, configuration);
  constexpr size_t kWeights = 21;
  EXPECT_EQ(agreements.size(), kWeights + 2);
  for (const Agreement& one : agreements) {
    EXPECT_LT(one.allowed, 0.25 * one.norm) << one.quantity << " would match even if it were wrong";
    EXPECT_LE(one.error, one.allowed) << one.quantity << "; PyTorch's error is " << one.baseline_error;
  }
}

INSTANTIATE_TEST_SUITE_P(Seq2Seq, MatchesPytorch,
                         testing::Combine(testing::ValuesIn(test::device_names()),
                                          testing::Values("fp32", "bf16"), testing::Values("all", "none")),
                         [](const auto& info) {
                           return fmt::format("{}_{}_optimize_{}", std::get<0>(info.param),
                                              std::get<1>(info.param), std::get<2>(info.param));
                         });

}  // namespace
}  // namespace tally
