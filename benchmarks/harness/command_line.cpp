#include "benchmarks/harness/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "benchmarks/harness/version.h"
#include "engine/core/error.h"

namespace tally {
namespace {

constexpr const char* kWords = "words";
std::vector<std::string> given_arguments;

void declare(CLI::App& parser, const Command& command) {
  // Unknown words are kept, to be answered with the nearest valid one.
  parser.allow_extras();
  for (const Option& option : command.options) {
    CLI::Option* declared =
        option.value.empty()
            ? parser.add_flag(option.name, option.help)->disable_flag_override()
            : parser.add_option(option.name, CLI::callback_t(), option.help)->option_text(option.value);
    declared->take_all();
  }
  if (command.words) {
    parser.add_option(kWords, CLI::callback_t(), command.words->help)
        ->option_text(command.words->name)
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->allow_extra_args()
        ->take_all();
  }
  std::string examples = "Examples:";
  for (const std::string& example : command.examples) examples += "\n  " + example;
  parser.footer(command.examples.empty() ? "" : examples);
}

void refuse_extras(const CLI::App& parser, const Command& command, const std::vector<Command>& commands) {
  if (parser.remaining().empty()) return;
  const std::string word = parser.remaining().front();
  std::vector<std::string> names;
  if (word.starts_with('-')) {
    for (const Option& option : command.options) names.push_back(option.name);
    names.emplace_back("--help");
    if (parser.get_parent() == nullptr) names.emplace_back("--version");
    fail_unknown("option", word.substr(0, word.find('=')), names);
  }
  for (const Command& other : commands) names.push_back(other.name);
  require<UsageError>(!names.empty(), "unexpected argument '{}'", word);
  fail_unknown("command", word, names);
}

/// Options may stand before the command too, but must be its own.
void take_options(const CLI::App& parser, const Command& command) {
  for (const CLI::Option* given :
       parser.get_options([](const CLI::Option* option) { return option->count() > 0; })) {
    const auto named = std::ranges::find(command.options, given->get_name(), &Option::name);
    require<UsageError>(named != command.options.end() || given->get_name() == kWords, "{} has no option {}",
                        command.name, given->get_name());
    const Option* option = named != command.options.end() ? &*named : &*command.words;
    for (const std::string& value : given->results()) {
      try {
        require<UsageError>(!value.empty(), "the value is empty");
        option->take(value);
      } catch (const UsageError& error) {
        fail<UsageError>("{}: {}", option->name, error.what());
      }
    }
  }
}

int parse_and_run(const Command& program, const std::vector<Command>& commands,
                  std::vector<std::string> arguments) {
  CLI::App parser(program.help, program.name);
  parser.set_version_flag("--version",
                          fmt::format("Tally {}{}{}", kVersion, kCommit.empty() ? "" : ", commit ", kCommit));
  parser.require_subcommand(0, 1);
  parser.get_formatter()->enable_footer_formatting(false);
  declare(parser, program);
  for (const Command& command : commands)
    declare(*parser.add_subcommand(command.name, command.help), command);
  try {
    std::ranges::reverse(arguments);
    parser.parse(arguments);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }

  refuse_extras(parser, program, commands);
  const auto named = std::ranges::find_if(
      commands, [&](const Command& command) { return parser.got_subcommand(command.name); });
  const Command& command = named != commands.end() ? *named : program;
  take_options(parser, command);
  for (const CLI::App* below : parser.get_subcommands()) {
    refuse_extras(*below, command, {});
    take_options(*below, command);
  }
  const int status = command.run();
  require(std::fflush(stdout) == 0, "cannot write to standard output");
  return status;
}

}  // namespace

std::vector<std::string> split_arguments(const std::string& text) {
  std::vector<std::string> words = CLI::detail::split_up(text);
  std::erase(words, "");
  CLI::detail::remove_quotes(words);
  return words;
}

const std::vector<std::string>& own_arguments() { return given_arguments; }

int run_command_line(const Command& program, const std::vector<Command>& commands,
                     std::vector<std::string> arguments) {
  given_arguments = arguments;
  try {
    return parse_and_run(program, commands, std::move(arguments));
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "{}: {}\n", program.name, error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace tally
