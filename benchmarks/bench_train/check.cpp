#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/kernel_check.h"
#include "benchmarks/harness/nodes.h"
#include "engine/runtime/backends.h"
#include "kernels/reference/cases.h"

namespace tally {
namespace {

void check_cases(KernelCheck& check, const Device& device, Precision precision) {
  Graph graph({precision});
  check.run(reference::record_op_cases(graph, device.info().traits), precision);
}

void check_model(KernelCheck& check, Device& device, Configuration configuration, Precision precision) {
  configuration.runtime.precision = precision;
  const Session session(device, std::move(configuration));
  std::vector<const Node*> nodes;
  for (const CountedNode& counted : distinct_nodes(session)) nodes.push_back(counted.node);
  check.run(nodes, precision);
}

}  // namespace

int check_command(const ConfigurationOptions& options, const std::string& filter) {
  const Configuration& configuration = options.configuration();
  require<UsageError>(!configuration.model.empty() ||
                          (configuration.settings.empty() && !configuration.data &&
                           !configuration.batch_size && configuration.framework == Framework::tally),
                      "--set, --data, --batch-size and --framework need a --model");
  const std::unique_ptr<Device> device = open_device(configuration.device, configuration.threads);
  require(configuration.framework == Framework::tally, "this build has no PyTorch baseline");

  KernelCheck check(*device, filter);
  for (const Precision precision : options.precisions(*device)) {
    if (configuration.model.empty()) {
      check_cases(check, *device, precision);
    } else {
      check_model(check, *device, configuration, precision);
    }
  }
  fmt::print("Kernels of {} ({}) against the float64 reference\n{}", device->info().name,
             device->info().hardware, check.table());
  require(check.checks() > 0, "no case reached these kernels, so nothing was checked");
  require(check.failures() == 0, "{} of {} checks failed", check.failures(), check.checks());
  fmt::print("All {} checks passed.\n", check.checks());
  return 0;
}

}  // namespace tally
