#include "benchmarks/harness/pytorch_python.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "engine/core/error.h"
#include "engine/core/files.h"

namespace tally {

namespace fs = std::filesystem;

std::string baseline_python() {
  if (const char* given = std::getenv("TALLY_PYTHON"); given != nullptr && *given != '\0') return given;
  const fs::path tree = baselines_directory().parent_path().parent_path();
  if (!fs::exists(tree / "environment.yml")) return "python3";
  run_program({tree / "scripts/setup", "baseline"});
  return fs::canonical(tree / ".deps/baseline/bin") / "python";
}

fs::path baselines_directory() {
  // In a build folder this is a link into the source tree.
  const fs::path directory = library_directory().parent_path() / "share/tally/baselines";
  require(fs::exists(directory), "the PyTorch baselines are missing from {}", directory.string());
  return fs::canonical(directory);
}

void run_program(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(error == 0, "cannot run {}: {}", command[0], std::strerror(error));

  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  int status = 0;
  pid_t ended = 0;
  do {
    ended = waitpid(child, &status, 0);
  } while (ended < 0 && errno == EINTR);
  std::signal(SIGINT, on_interrupt);
  require(ended == child, "lost track of {}: {}", command[0], std::strerror(errno));
  if (WIFSIGNALED(status)) fail("{} was ended: {}", command[0], strsignal(WTERMSIG(status)));
  require(WEXITSTATUS(status) == 0, "{} failed with exit status {}", command[0], WEXITSTATUS(status));
}

}  // namespace tally
