#include "benchmarks/harness/ranks/launch.h"

#include <unistd.h>

#include <cstdlib>

#include "benchmarks/harness/command_line.h"
#include "engine/core/child.h"
#include "engine/core/interrupts.h"
#include "engine/core/process.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> mpirun_words(const Configuration& configuration) {
  // The one that belongs to the library that we were built with; on another machine, that machine's own.
  std::vector<std::string> words{fs::exists(TALLY_MPIRUN) ? TALLY_MPIRUN : "mpirun", "--allow-run-as-root",
                                 "--stdin", "none",
                                 // The ranks share the cores out themselves.
                                 "--oversubscribe", "--bind-to", "none"};
  if (configuration.hostfile) words.insert(words.end(), {"--hostfile", *configuration.hostfile});
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("TALLY_") || variable.starts_with("NCCL_")) {
      words.insert(words.end(), {"-x", std::string(variable.substr(0, variable.find('=')))});
    }
  }
  return words;
}

}  // namespace

std::optional<int> launched_ranks() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* given = std::getenv(variable);
    // A shell that srun has opened is one task, and starts ranks as any other does.
    if (given != nullptr && std::string_view(given) != "1")
      return static_cast<int>(std::strtol(given, nullptr, 10));
  }
  return std::nullopt;
}

bool needs_launch(const Configuration& configuration) {
  return configuration.runtime.replication.ranks > 1 && !launched_ranks();
}

int launch_ranks(const Configuration& configuration, const LaunchOptions& options) {
  constexpr double kPatience = 0.1;
  require<UsageError>(!configuration.hostfile || fs::is_regular_file(*configuration.hostfile),
                      "there is no host file {}", configuration.hostfile.value_or("").string());
  require<UsageError>(!configuration.hostfile || configuration.launcher == "mpirun",
                      "Slurm chooses the hosts for srun; drop --hostfile");
  std::vector<std::string> words =
      configuration.launcher == "mpirun"
          ? mpirun_words(configuration)
          : std::vector<std::string>{"srun", "--mpi=pmix", "--kill-on-bad-exit", "--input=none"};
  words.insert(words.end(), {"-n", std::to_string(configuration.runtime.replication.ranks), own_program()});
  words.insert(words.end(), own_arguments().begin(), own_arguments().end());
  words.append_range(options.more_arguments);

  std::optional<Interrupts> interrupts(std::in_place);
  Child launcher(words, {.output = ChildOptions::Output::inherited, .own_group = true});
  bool is_interrupted = false;
  while (!launcher.wait_for(kPatience)) {
    if (!interrupts->arrived()) continue;
    launcher.send_signal(!std::exchange(is_interrupted, true) && options.saves_when_interrupted ? SIGUSR1
                                                                                                : SIGTERM);
    interrupts.emplace();
  }
  const auto [status, failure] = launcher.wait();
  require(!is_interrupted || status == 0, "interrupted");
  require(status >= 0 && status <= 2, "{} {}", configuration.launcher, failure);
  return status;
}

}  // namespace tally
