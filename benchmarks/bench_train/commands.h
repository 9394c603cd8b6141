#pragma once

#include "benchmarks/harness/command_line.h"

namespace tally {

/// A command's options and what it does with them. Its file has a static RegisterCommand.
class CommandState {
 public:
  CommandState() = default;
  CommandState(const CommandState&) = delete;
  CommandState& operator=(const CommandState&) = delete;
  virtual ~CommandState() = default;

  /// It may refer to this object. The benchmark itself is the one that has the program's name.
  virtual Command command() = 0;
};

inline std::vector<std::unique_ptr<CommandState> (*)()>& command_makers() {
  static std::vector<std::unique_ptr<CommandState> (*)()> makers;
  return makers;
}

template <class State>
struct RegisterCommand {
  RegisterCommand() {
    command_makers().push_back([]() -> std::unique_ptr<CommandState> { return std::make_unique<State>(); });
  }
};

}  // namespace tally
