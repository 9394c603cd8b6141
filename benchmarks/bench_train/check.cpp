#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/kernel_check.h"
#include "benchmarks/harness/nodes.h"
#include "benchmarks/harness/options.h"
#include "benchmarks/harness/text.h"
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

int check_against_baseline(Device& device, Configuration configuration,
                           const std::vector<Precision>& precisions) {
  const std::string title(title_of(configuration.framework));
  Table rows{{"", "", "norm", "error", title + "'s", "allowed", ""}};
  int failures = 0;
  for (const Precision precision : precisions) {
    configuration.runtime.precision = precision;
    for (const Agreement& one : compare_with(configuration.framework, device, configuration)) {
      std::vector<std::string>& row = rows.emplace_back(std::vector{fmt::to_string(precision), one.quantity});
      for (const double figure : {one.norm, one.error, one.baseline_error, one.allowed}) {
        row.push_back(fmt::format("{:.2e}", figure));
      }
      row.emplace_back(one.matches() ? "ok" : "FAILED");
      failures += one.matches() ? 0 : 1;
    }
  }
  fmt::print("{} on {} ({}) against {} in float64\n{}", configuration.model, device.info().name,
             device.info().hardware, title, format_table(rows, "<<>>>><"));
  require(failures == 0, "{} of {} checks failed", failures, rows.size() - 1);
  fmt::print("All {} checks passed.\n", rows.size() - 1);
  return 0;
}

int check_command(const ConfigurationOptions& options, const std::string& filter) {
  const Configuration& configuration = options.configuration();
  require<UsageError>(!configuration.model.empty() ||
                          (configuration.settings.empty() && !configuration.data &&
                           !configuration.batch_size && configuration.framework == Framework::tally),
                      "--set, --data, --batch-size and --framework need a --model");
  const std::unique_ptr<Device> device = open_device(configuration.device, configuration.threads);
  if (configuration.framework != Framework::tally) {
    require<UsageError>(filter.empty(), "--filter chooses kernels; a baseline is compared with whole models");
    return check_against_baseline(*device, configuration, options.precisions(*device));
  }
  require<UsageError>(
      configuration.runtime.tuning.pinned.empty() && !configuration.weights,
      "--kernel and --weights need --framework pytorch or jax; to choose kernels, use --filter");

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

class Check final : public CommandState {
 public:
  Command command() override {
    return {"check",
            "Compares every kernel variant with the float64 reference, in each precision or the given one",
            options_.for_planning_and({"--framework", "--weights", "--kernel"}) +
                std::vector<Option>{{"--filter", "TEXT", "Only kernels whose OP/VARIANT contains this",
                                     [this](const std::string& text) { filter_ = text; }}},
            [this] { return check_command(options_, filter_); },
            {"bench_train check --precision bf16 --filter matmul/",
             "bench_train check --model seq2seq --framework pytorch"}};
  }

 private:
  ConfigurationOptions options_;
  std::string filter_;
};

const RegisterCommand<Check> kCheck;

}  // namespace
}  // namespace tally
