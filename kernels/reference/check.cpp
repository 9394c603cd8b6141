#include "kernels/reference/check.h"

#include <limits>

#include "engine/runtime/jury.h"
#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

const RegisterArbiter kFloat64(evaluate);

}  // namespace

std::vector<CheckResult> check_variants(const Node& node, const KernelContext& context) {
  const std::vector<const Variant*> variants = variants_for(node, context);
  if (variants.empty()) return {};
  Trial trial(node, context);
  std::vector<Values> inputs;
  for (const HostTensor& input : trial.inputs()) inputs.push_back(input.values());
  const std::vector<Values> expected = evaluate(node, inputs);
  const bool may_run_in_place = node.op->reusable_input != nullptr && node.op->reusable_input(node);

  std::vector<CheckResult> results;
  for (const Variant* variant : variants) {
    CheckResult& result = results.emplace_back(variant, 0, error_tolerance(node, context.precision));
    const auto compare = [&](const std::vector<HostTensor>& actual, int configuration, const char* how) {
      for (size_t output = 0; output < expected.size(); ++output) {
        const double error = relative_error(actual[output].values(), expected[output]);
        if (error <= result.error) continue;
        result.error = error;
        result.detail = fmt::format("output {} of configuration {}{}", output, configuration, how);
      }
    };
    try {
      const int configurations = variant->configuration_count(node, context);
      for (int configuration = 0; configuration < configurations; ++configuration) {
        const Launch launch = variant->prepare(node, {context.device, context.precision, configuration});
        compare(trial.run(launch), configuration, "");
        if (may_run_in_place) compare(trial.run(launch, true), configuration, ", in place");
      }
    } catch (const Error& error) {
      result.error = std::numeric_limits<double>::infinity();
      result.detail = error.what();
    }
  }
  return results;
}

}  // namespace tally::reference
