#include "engine/core/process.h"

#include <cstdlib>

#include "engine/core/child.h"
#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/core/interrupts.h"

namespace tally {

namespace fs = std::filesystem;

void run_program(const std::vector<std::string>& command) {
  constexpr double kPatience = 0.1;
  const Interrupts interrupts;
  Child program(command, {.own_group = true});
  while (!program.wait_for(kPatience)) {
    if (interrupts.arrived()) program.send_signal(SIGTERM);
  }
  require(program.wait().status == 0, "{} {}", command[0], program.wait().failure);
}

std::string output_of(const std::vector<std::string>& command) {
  Child program(command, {.output = ChildOptions::Output::to_parent});
  std::string output = program.read_rest();
  require(program.wait().status == 0, "{} {}", command[0], program.wait().failure);
  return output;
}

fs::path own_program() { return fs::read_symlink("/proc/self/exe"); }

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
