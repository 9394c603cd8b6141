#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tally {

struct Option {
  std::string name;
  /// What help shows for the value. Empty for a flag.
  std::string value;
  std::string help;
  /// Called for each use of the option, in order. Throws a UsageError for a wrong value.
  std::function<void(const std::string&)> take;
};

struct Command {
  std::string name, help;
  std::vector<Option> options;
  /// Gives the exit status.
  std::function<int()> run;
  /// What help shows last.
  std::vector<std::string> examples;
  /// Takes the words that are not options. Its name is what help calls them, such as "FILE...".
  std::optional<Option> words;
};

inline std::vector<Option> operator+(std::vector<Option> options, const std::vector<Option>& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

/// Splits at spaces, but not within quotes.
std::vector<std::string> split_arguments(const std::string& text);

/// The arguments that `run_command_line` was given.
const std::vector<std::string>& own_arguments();

/// Runs the command that the arguments name, or `program` itself if they name none. Answers --help and
/// --version. Prints any error, and gives the exit status: 2 for wrong usage, 1 for a failure.
int run_command_line(const Command& program, const std::vector<Command>& commands,
                     std::vector<std::string> arguments);

}  // namespace tally
