#include "benchmarks/bench_train/data/bench.h"

#include <nlohmann/json.hpp>

#include "benchmarks/bench_train/data/pytorch_loader.h"
#include "benchmarks/harness/text.h"
#include "datasets/parallel_loader.h"
#include "engine/core/stopwatch.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

struct Row {
  int threads;
  int64_t batch_size;
  std::optional<double> tally;
  std::optional<PytorchRate> pytorch;
};

/// Threads finish their batches at about the same time, so only whole rounds of one each are timed.
double units_per_second(Workload& workload, int threads, double seconds) {
  constexpr double kWarmUpShare = 0.25;
  const auto rate_over = [&](double least_seconds) {
    const Stopwatch watch;
    double units = 0;
    do {
      for (int batch = 0; batch < threads; ++batch) units += workload.next_batch().units;
    } while (watch.seconds() < least_seconds);
    return units / watch.seconds();
  };
  rate_over(0);
  rate_over(seconds * kWarmUpShare);
  return rate_over(seconds);
}

std::string format_rows(const std::vector<Row>& rows, const std::string& unit) {
  Table table;
  for (const Row& row : rows) {
    std::vector<std::string> titles, cells;
    const auto add = [&](std::string title, std::string cell) {
      titles.push_back(std::move(title));
      cells.push_back(std::move(cell));
    };
    add("threads", std::to_string(row.threads));
    add("batch", std::to_string(row.batch_size));
    if (row.tally) add("Tally " + unit + "/s", format_number(*row.tally));
    if (row.pytorch) {
      add("PyTorch " + unit + "/s", format_number(row.pytorch->images_per_second));
      add("its form", row.pytorch->form);
      if (row.tally) add("ratio", format_number(*row.tally / row.pytorch->images_per_second));
    }
    if (table.empty()) table.push_back(titles);
    table.push_back(cells);
  }
  return format_table(table, std::string(table.front().size(), '>'));
}

std::string as_json(const std::vector<Row>& rows, const Configuration& configuration,
                    const std::string& unit) {
  using Json = nlohmann::ordered_json;
  Json cases = Json::array();
  for (const Row& row : rows) {
    cases.push_back({{"threads", row.threads},
                     {"batch_size", row.batch_size},
                     {"tally", row.tally ? Json(*row.tally) : Json()},
                     {"pytorch", row.pytorch ? Json(row.pytorch->images_per_second) : Json()},
                     {"pytorch_form", row.pytorch ? Json(row.pytorch->form) : Json()}});
  }
  const Json all{{"format_version", 1},
                 {"model", configuration.model},
                 {"data", configuration.data.value_or("synthetic").string()},
                 {"set", configuration.settings},
                 {"unit", unit + "/s"},
                 {"cases", cases}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// Takes PyTorch out of the cases if it has no side.
Row time_case(const Configuration& configuration, LoaderCases& cases) {
  const std::unique_ptr<Device> device = open_device("cpu", configuration.threads);
  const Session session(*device, configuration);
  Row row{configuration.threads, session.options().batch_size};
  fmt::print(stderr, "Timing threads={}, batch={}\n", row.threads, row.batch_size);
  // First, while our loader's threads have not started.
  if (cases.frameworks.contains(Framework::pytorch)) {
    try {
      row.pytorch = time_pytorch_loader(session, row.threads, cases.seconds);
    } catch (const NoPytorchSide& reason) {
      cases.frameworks.erase(Framework::pytorch);
      const std::string message = fmt::format("There is no PyTorch side: {}", reason.what());
      require<UsageError>(!cases.frameworks.empty(), "{}", message);
      fmt::print(stderr, "{}.\n", message);
    }
  }
  if (cases.frameworks.contains(Framework::tally))
    row.tally = units_per_second(session.workload(), row.threads, cases.seconds);
  return row;
}

}  // namespace

int bench_loaders(Configuration configuration, LoaderCases cases) {
  require<UsageError>(!configuration.model.empty(), "data bench needs --model NAME; `list` shows them");
  const Model& model = find_model(configuration.model);
  require<UsageError>(model.name != "a3c", "a3c has no loader: its data comes from playing");
  cases.json.require_usable(configuration);
  if (cases.threads.empty()) cases.threads = {default_loader_threads()};
  if (cases.batch_sizes.empty()) cases.batch_sizes = {std::nullopt};
  require<UsageError>(!cases.frameworks.contains(Framework::jax), "JAX has no loader of its own to time");
  if (cases.frameworks.empty()) cases.frameworks = {Framework::tally};

  std::vector<Row> rows;
  for (const int threads : cases.threads) {
    for (const std::optional<int64_t>& batch_size : cases.batch_sizes) {
      configuration.threads = threads;
      configuration.batch_size = batch_size;
      rows.push_back(time_case(configuration, cases));
    }
  }
  cases.json.show(
      fmt::format("The loader of {} on {}:\n{}", model.name,
                  configuration.data.value_or("synthetic data").string(), format_rows(rows, model.unit)),
      as_json(rows, configuration, model.unit));
  return 0;
}

}  // namespace tally
