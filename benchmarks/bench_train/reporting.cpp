#include "benchmarks/bench_train/reporting.h"

#include <fstream>

#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/ranks/cluster.h"
#include "benchmarks/harness/ranks/launch.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/result_screen.h"
#include "benchmarks/harness/training/run_folder.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

void require_replaceable(const char* option, const fs::path& file, const Configuration& configuration,
                         std::string_view start) {
  std::error_code ignored;
  for (const auto& input : {configuration.data, configuration.weights}) {
    require<UsageError>(!input || !fs::equivalent(*input, file, ignored), "{} would overwrite the input {}",
                        option, file.string());
  }
  // A corpus's files and a run's outputs are not named on the command line, so they are told by content.
  std::string first(start.size(), ' ');
  const bool has_bytes = fs::is_regular_file(file, ignored) &&
                         std::ifstream(file).read(first.data(), std::ssize(first)).gcount() > 0;
  require<UsageError>(!has_bytes || first == start, "{} would overwrite {}, which is not {}", option,
                      file.string(), start == "{" ? "a result" : "a trace");
  require_writable(file);
}

int report(Result result, const std::string& task, const JsonTarget& json) {
  result.task = task;
  json.show(format_screen(result), format_json(result));
  require(result.status == Status::ok, "{}", result.message);
  return 0;
}

int run_on_ranks(const std::string& task, Cluster& cluster, const JsonTarget& json, const Work& work) {
  Result result = describe(cluster.configuration());
  bool is_misused = false;
  try {
    record_failures(result, [&] {
      Device& device = cluster.open();
      result = work(device, cluster.configuration());
    });
  } catch (const UsageError& error) {
    is_misused = true;
    result.message = error.what();
  }
  if (!cluster.settle(is_misused || result.status != Status::ok)) return 0;
  if (!cluster.failed_alone()) {
    require<UsageError>(!is_misused, "{}", result.message);
    return report(result, task, json);
  }

  result.message = fmt::format("rank {} failed: {}", cluster.ranks().rank, result.message);
  result.task = task;
  fmt::print(stderr, "bench_train: {}\n", result.message);
  if (!is_misused) record_failures(result, [&] { json.show("", format_json(result)); });
  std::fflush(stdout);
  const int status = is_misused ? 2 : 1;
  cluster.ranks().abort(status);
  return status;
}

}  // namespace

std::vector<Option> JsonTarget::option() {
  return {{"--json", "FILE|-", "Writes the whole result; with -, standard output holds nothing else",
           [this](const std::string& text) { path = text; }}};
}

void JsonTarget::require_usable(const Configuration& configuration) const {
  if (!path || path == "-") return;
  require_replaceable("--json", *path, configuration, "{");
  require<UsageError>(path->filename() != kResultFile || !fs::exists(path->parent_path() / kCheckpointFile),
                      "--json would overwrite {}, a training run's own result", path->string());
  require<UsageError>(
      !configuration.trace || fs::weakly_canonical(*path) != fs::weakly_canonical(*configuration.trace),
      "--json and --trace name the same file");
}

void JsonTarget::show(const std::string& screen, const std::string& json) const {
  fmt::print(path == "-" ? stderr : stdout, "{}", screen);
  if (path == "-") {
    fmt::print("{}", json);
  } else if (path) {
    require_replaceable("--json", *path, {}, "{");  // Again, since the run may have written there.
    write_text(*path, json);
  }
}

int run_and_report(const std::string& task, const Configuration& configuration, const JsonTarget& json,
                   const Work& work) {
  require<UsageError>(!configuration.model.empty(), "name a model, as in --model seq2seq; see also --help");
  find_model(configuration.model);
  json.require_usable(configuration);
  if (configuration.trace)
    require_replaceable("--trace", *configuration.trace, configuration, "{\"traceEvents\"");
  const Replication& replication = configuration.runtime.replication;
  require<UsageError>(
      replication.exchanges || launched_ranks() ||
          (!replication.shard_optimizer && replication.wire == DType::f32 && !configuration.hostfile),
      "--wire, --shard-optimizer and --hostfile need --ranks");
  if (task == "plan") {
    // One rank's plan needs no others.
    Result result = describe(configuration);
    record_failures(result, [&] {
      result = work(*open_device(configuration.device, configuration.threads), configuration);
    });
    return report(result, task, json);
  }
  if (needs_launch(configuration))
    return launch_ranks(configuration, {.saves_when_interrupted = task == "train"});
  Cluster cluster(configuration);
  return run_on_ranks(task, cluster, json, work);
}

}  // namespace tally
