#include <algorithm>
#include <cmath>

#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/baseline_job.h"
#include "engine/graph/autodiff.h"

namespace tally {
namespace {

using nlohmann::json;

// A baseline's error in a single number can be zero by luck, so the loss is compared over several batches.
constexpr int64_t kGradientBatches = 4;
constexpr double kErrorFactor = 4;
// Shares of the largest gradient's norm: under the first a gradient is near zero, and may be off by the
// second.
constexpr double kNearZero = 1e-3, kNearZeroError = 1e-5;
constexpr std::string_view kGradient = "gradient of ";

HostTensor as_tensor(const std::vector<double>& values) {
  return {{DType::f32, {std::ssize(values)}}, values};
}

/// Each batch's loss, and the gradients of their sum.
HostTensors loss_and_gradients(const Session& session, std::span<const Batch> batches) {
  const std::vector<Variable*>& variables = session.workload().parameters().weights();
  HostTensors results;
  std::vector<double> losses;
  for (const Batch& batch : batches) {
    Graph graph = session.runtime().new_graph();
    const Tensor loss = session.workload().record_loss(graph, batch);
    graph.output("loss", loss);
    Tensors weights;
    for (Variable* variable : variables) weights.push_back(graph.read(*variable));
    const Tensors gradients = grad(loss, weights);
    for (size_t index = 0; index < variables.size(); ++index)
      graph.output(variables[index]->name, gradients[index]);

    const auto program = session.runtime().compile(graph);
    const Run run = program->run(batch.tensors);
    losses.push_back(run.scalar("loss"));
    for (const Variable* variable : variables) {
      const HostTensor gradient = in_file_order(*variable, run.read(variable->name));
      HostTensor& sum =
          results.try_emplace(fmt::format("{}{}", kGradient, variable->name), gradient.type).first->second;
      const std::span<float> sums = sum.elements<float>();
      std::ranges::transform(sums, gradient.values(), sums.begin(), std::plus());
    }
  }
  results["loss"] = as_tensor(losses);
  return results;
}

std::vector<Agreement> agreements(const json& distances) {
  std::vector<Agreement> found;
  double largest_gradient = 0;
  for (const auto& [quantity, figures] : distances.items()) {
    const auto number = [&](const char* name) {
      return figures.at(name).is_null() ? std::nan("") : figures.at(name).get<double>();
    };
    found.push_back({quantity, number("norm"), number("error"), number("baseline_error"),
                     kErrorFactor * number("baseline_error")});
    if (quantity.starts_with(kGradient)) largest_gradient = std::max(largest_gradient, number("norm"));
  }
  for (Agreement& one : found) {
    if (one.quantity.starts_with(kGradient) && one.norm < kNearZero * largest_gradient) {
      one.allowed = std::max(one.allowed, kNearZeroError * largest_gradient);
    }
  }
  return found;
}

}  // namespace

std::vector<Agreement> compare_with(Framework baseline, Device& device, Configuration configuration) {
  configuration.framework = baseline;
  const std::vector<std::string>& defaults = find_model(configuration.model).comparison_settings;
  configuration.settings.insert(configuration.settings.begin(), defaults.begin(), defaults.end());
  std::optional<BaselineJob> job;
  {
    const Session session(device, std::move(configuration));
    job.emplace(session, std::max(session.model().comparison_updates, kGradientBatches));
    HostTensors results = loss_and_gradients(session, std::span(job->batches()).first(kGradientBatches));
    std::vector<double> losses;
    for (const Batch& batch : job->batches()) losses.push_back(session.workload().train(batch).loss());
    results["loss over the updates"] = as_tensor(losses);
    job->save("results", results);
  }
  return agreements(job->run({{"task", "judge"}, {"gradient_batches", kGradientBatches}}));
}

}  // namespace tally
