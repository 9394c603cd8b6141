// The commands that end in a Result.

#include <fstream>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/benchmark.h"
#include "benchmarks/harness/ceilings.h"
#include "benchmarks/harness/options.h"
#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/result_screen.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/train.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

using JsonTarget = std::optional<std::filesystem::path>;

void require_usable_target(const std::filesystem::path& json, const Configuration& configuration) {
  std::error_code ignored;
  for (const auto& input : {configuration.data, configuration.weights}) {
    require<UsageError>(!input || !std::filesystem::equivalent(*input, json, ignored),
                        "--json would overwrite the input {}", json.string());
  }
  // A corpus's files and a run's outputs are not named on the command line, so they are told by content.
  const int first = std::filesystem::is_regular_file(json, ignored) ? std::ifstream(json).get() : EOF;
  require<UsageError>(first == EOF || first == '{', "--json would overwrite {}, which is not a result",
                      json.string());
  require_writable(json);
}

/// Refuses wrong usage first, then reports whatever comes of the work, a failure too.
int report(const Configuration& configuration, const JsonTarget& json,
           const std::function<Result(Device&)>& work) {
  require<UsageError>(!configuration.model.empty(), "name a model, as in --model seq2seq; see also --help");
  find_model(configuration.model);
  const bool json_alone = json == "-";
  if (json && !json_alone) require_usable_target(*json, configuration);

  Result result = describe(configuration);
  record_failures(result, [&] { result = work(*open_device(configuration.device, configuration.threads)); });

  fmt::print(json_alone ? stderr : stdout, "{}", format_screen(result));
  if (json_alone) {
    fmt::print("{}", format_json(result));
  } else if (json) {
    require_usable_target(*json, configuration);  // Again, since the run may have written there.
    write_text(*json, format_json(result));
  }
  require(result.status == Status::ok, "{}", result.message);
  return 0;
}

Result benchmark_in_framework(Device& device, const Configuration& configuration) {
  if (configuration.framework == Framework::pytorch) return benchmark_in_pytorch(device, configuration);
  Session session(device, configuration);
  return benchmark_steps(session);
}

int benchmark_command(const Configuration& configuration, const JsonTarget& json) {
  return report(configuration, json, [&](Device& device) {
    Result result = benchmark_in_framework(device, configuration);
    // Last, when the model's memory has been read and given back.
    if (result.status == Status::ok)
      add_ceilings(result, ceilings_of(device, configuration.runtime.precision));
    return result;
  });
}

class Benchmark final : public CommandState {
 public:
  Command command() override {
    return {"bench_train", "Trains",
            options_.for_planning_and({"--steps", "--warmup", "--kernel", "--framework", "--weights",
                                       "--deterministic", "--debug-plan"}) +
                std::vector<Option>{
                    {"--json", "FILE|-", "Writes", [this](const std::string& text) { json_ = text; }}},
            [this] { return benchmark_command(options_.configuration(), json_); }};
  }

 private:
  ConfigurationOptions options_;
  JsonTarget json_;
};

const RegisterCommand<Benchmark> kBenchmark;

}  // namespace
}  // namespace tally
