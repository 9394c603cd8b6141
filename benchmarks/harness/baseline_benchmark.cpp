#include <algorithm>

#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/baseline_figures.h"
#include "benchmarks/harness/baseline_job.h"
#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/ranks/communication.h"

namespace tally {
namespace {

using nlohmann::json;

// Steps cycle through the batches, so that a baseline pays for no data loading.
constexpr int64_t kMostBatches = 32;
constexpr double kCpuSecondsAMode = 5, kGpuSecondsAMode = 1.5;

}  // namespace

Result benchmark_in_baseline(Device& device, const Configuration& configuration) {
  require<UsageError>(!configuration.largest_batch,
                      "--batch-size max needs a memory plan, which {} has not; give a number",
                      title_of(configuration.framework));
  Result result;
  std::optional<BaselineJob> job;
  {
    // The engine gives its memory back before Python starts.
    const Session session(device, configuration);
    result = describe(session);
    result.recomputation.reset();
    result.communication = describe_communication(session);
    const std::vector<Program*> programs = session.workload().training_programs();
    // With several shapes, a step's FLOPs depend on its batch.
    if (programs.size() == 1) result.model_flops = session.workload().most_flops_a_step().model;
    job.emplace(session, std::min(configuration.steps.value_or(kMostBatches), kMostBatches));
  }
  const double seconds = device.info().is_host ? kCpuSecondsAMode : kGpuSecondsAMode;
  json task = {{"task", "benchmark"}, {"warmup", configuration.warmup.value_or(0)}, {"seconds", seconds}};
  if (configuration.steps) task["steps"] = *configuration.steps;
  std::vector<Batch> of_all_ranks;
  for (const Batch& batch : job->batches()) {
    std::array sums{batch.units, batch.tokens};
    configuration.ranks->sum(sums);
    of_all_ranks.push_back({.units = sums[0], .tokens = sums[1]});
  }
  take_figures(job->run(task).at("modes"), of_all_ranks, result);
  return result;
}

std::string fastest_pytorch_mode(Device& device, Configuration configuration) {
  configuration.steps = configuration.warmup = std::nullopt;
  const Result result = benchmark_in_baseline(device, configuration);
  require(result.status == Status::ok, "{}", result.message);
  std::string name =
      std::ranges::find(result.machine.libraries, "PyTorch mode", &NamedTexts::value_type::first)->second;
  configuration.ranks->broadcast(name, 0);
  return name;
}

}  // namespace tally
