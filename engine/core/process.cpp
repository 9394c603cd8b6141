#include "engine/core/process.h"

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

pid_t start_program(std::vector<std::string> command, int input) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t program = 0;
  const int error = posix_spawnp(&program, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(error == 0, "cannot run {}: {}", command[0], std::strerror(error));
  return program;
}

std::string wait_for_program(pid_t program) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(program, &status, 0)) != program) {
    return fmt::format("was lost track of: {}", std::strerror(errno));
  }
  if (WIFSIGNALED(status)) return fmt::format("was ended: {}", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("failed with exit status {}", WEXITSTATUS(status));
}

void run_program(const std::vector<std::string>& command) {
  const pid_t program = start_program(command, STDIN_FILENO);
  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  const std::string failure = wait_for_program(program);
  std::signal(SIGINT, on_interrupt);
  require(failure.empty(), "{} {}", command[0], failure);
}

fs::path shared_directory(const std::string& name) {
  const fs::path directory = library_directory().parent_path() / "share/tally" / name;
  require(fs::exists(directory), "this installation lacks {}", directory.string());
  return fs::canonical(directory);
}

std::string find_python(const char* variable, const std::string& environment) {
  if (const char* given = std::getenv(variable); given != nullptr && *given != '\0') return given;
  const fs::path tree = shared_directory("baselines").parent_path().parent_path();
  if (!fs::exists(tree / "environment.yml")) return "python3";
  run_program({tree / "scripts/setup", environment});
  return fs::canonical(tree / ".deps" / environment / "bin") / "python";
}

}  // namespace tally
