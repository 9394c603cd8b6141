#include <fmt/ranges.h>

#include <algorithm>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/options.h"
#include "benchmarks/harness/text.h"
#include "engine/runtime/backends.h"
#include "models/workload.h"

namespace tally {
namespace {

void print_model(const Model& model) {
  fmt::print("{}: {}\n  Counts {}; batch {} on the CPU and {} on a GPU; --target is {}. Settings:\n",
             model.name, model.summary, model.unit, model.cpu_batch_size, model.gpu_batch_size,
             model.target_metric.empty() ? "not taken" : model.target_metric);
  Table rows;
  for (const Setting& setting : model.settings.all()) {
    rows.push_back({fmt::format("  {}={}", setting.name, setting.value), setting.meaning});
  }
  fmt::print("{}\n", format_table(rows, "<<"));
}

void print_variants(const DeviceInfo& device) {
  std::multimap<int, const Variant*> by_rank;
  for (const Variant& variant : all_variants()) {
    if (variant.backend == device.backend) by_rank.emplace(variant.rank, &variant);
  }
  std::map<std::string, std::vector<std::string>> by_op;
  for (const auto& [rank, variant] : by_rank) by_op[std::string(variant->op->name)].push_back(variant->name);
  Table rows;
  for (const auto& [op, names] : by_op) rows.push_back({op, fmt::format("{}", fmt::join(names, ", "))});
  fmt::print("Ops on {}, each with its variants from the plainest up:\n{}", device.name,
             format_table(rows, "<<"));
}

int list_command(const Configuration& configuration) {
  const std::unique_ptr<Device> device = open_device(configuration.device);
  std::ranges::for_each(all_models(), print_model);
  print_variants(device->info());
  return 0;
}

class List final : public CommandState {
 public:
  Command command() override {
    return {"list",
            "Shows the models with their settings, and the ops with their variants",
            options_.only({"--device", "--plugin"}),
            [this] { return list_command(options_.configuration()); },
            {"bench_train list --device cpu"}};
  }

 private:
  ConfigurationOptions options_;
};

const RegisterCommand<List> kList;

}  // namespace
}  // namespace tally
