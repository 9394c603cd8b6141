#include "benchmarks/bench_train/data/check.h"

#include <fmt/ranges.h>

#include <set>

#include "benchmarks/bench_train/data/file_checks.h"
#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/session.h"
#include "datasets/parallel_loader.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

/// Prints each fault once, in the order of the checks, and gives their number.
size_t run_checks(const std::vector<FileCheck>& checks, int threads) {
  // Small files take less time than handing them to a thread.
  const int64_t count = std::ssize(checks), a_task = std::clamp<int64_t>(count / 256, 1, 64);
  const auto run_some = [&](int64_t task) {
    Faults faults;
    for (int64_t index = task * a_task; index < std::min(count, (task + 1) * a_task); ++index) {
      try {
        checks[index](faults);
      } catch (const std::exception& error) {
        faults.emplace_back(error.what());
      }
    }
    return faults;
  };
  ParallelLoader<Faults> tasks(run_some, threads, ceil_div(count, a_task));
  Progress progress("checking", count);
  std::set<std::string> printed;
  for (int64_t done = a_task; !tasks.done(); done += a_task) {
    for (const std::string& fault : tasks.next()) {
      if (!printed.insert(fault).second) continue;
      progress.clear();
      fmt::print("{}\n", fault);
    }
    if (progress.due()) progress.show(std::min(done, count), fmt::format("{} faults", printed.size()));
  }
  return printed.size();
}

bool model_opens(const Configuration& configuration) {
  const std::unique_ptr<Device> device = open_device("cpu", configuration.threads);
  try {
    const Session session(*device, configuration);
    session.workload().next_batch();
    fmt::print("{} reads it:\n", configuration.model);
    for (const std::string& note : session.workload().data_notes()) fmt::print("  {}\n", note);
    return true;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    fmt::print("{} cannot read it: {}\n", configuration.model, error.what());
    return false;
  }
}

}  // namespace

int check_data(const Configuration& configuration) {
  require<UsageError>(configuration.data.has_value(), "data check needs --data PATH");
  const bool has_model = !configuration.model.empty();
  require<UsageError>(has_model || configuration.settings.empty(), "--set needs --model");
  if (has_model) {
    // Before the long part.
    Settings settings = find_model(configuration.model).settings;
    for (const std::string& assignment : configuration.settings) settings.assign(assignment);
  }

  const CheckList list = plan_checks(*configuration.data);
  require(!list.checks.empty() || has_model, "{} has no images, audio, annotations or text to check",
          configuration.data->string());
  const size_t faults =
      run_checks(list.checks, configuration.threads > 0 ? configuration.threads : default_loader_threads());
  std::vector<std::string> counts;
  counts.reserve(list.counts.size());
  for (const auto& [kind, count] : list.counts) counts.push_back(fmt::format("{} {}", count, kind));
  fmt::print("{} {}. Files: {}.\n", faults, faults == 1 ? "fault" : "faults", fmt::join(counts, ", "));
  if (list.left_out) fmt::print("Readers {}.\n", *list.left_out);
  const bool opens = !has_model || model_opens(configuration);
  return faults == 0 && opens ? 0 : 1;
}

}  // namespace tally
