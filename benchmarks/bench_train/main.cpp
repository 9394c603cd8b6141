#include <algorithm>

#include "benchmarks/bench_train/commands.h"

int main(int count, char** arguments) {
  using tally::Command;
  std::vector<std::unique_ptr<tally::CommandState>> states;
  std::vector<Command> commands;
  Command program;
  for (const auto make : tally::command_makers()) {
    Command command = states.emplace_back(make())->command();
    (command.name == "bench_train" ? program : commands.emplace_back()) = std::move(command);
  }
  std::ranges::sort(commands, {}, &Command::name);
  return run_command_line(program, commands, {arguments + 1, arguments + count});
}
