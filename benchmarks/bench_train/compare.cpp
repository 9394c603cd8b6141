#include <algorithm>
#include <array>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/compare/changes.h"
#include "engine/core/process.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool starts_with_path(const Words& side) { return !side.empty() && !side[0].starts_with('-'); }

bool is_saved(const Words& side) {
  if (!starts_with_path(side)) return false;
  require<UsageError>(fs::exists(side[0]), "there is no build or result {}", side[0]);
  const bool is_program = (fs::status(side[0]).permissions() & fs::perms::owner_exec) != fs::perms::none &&
                          fs::path(side[0]).extension() != ".json";
  return !fs::is_directory(side[0]) && !is_program;
}

/// A build is its program, its folder, or the checkout that has it.
fs::path program_of(const fs::path& build) {
  for (const fs::path& program :
       {build, build / "bin/bench_train", build / "build/bin/bench_train", build / "bench_train"}) {
    if (fs::is_regular_file(program)) return fs::absolute(program);
  }
  fail<UsageError>("{} has no bench_train; build it first", build.string());
}

Words command_of(const Words& side, const Words& shared) {
  const bool has_build = starts_with_path(side);
  Words command{has_build ? program_of(side[0]) : own_program()};
  command.append_range(shared);
  command.insert(command.end(), side.begin() + (has_build ? 1 : 0), side.end());
  require<UsageError>(
      std::ranges::any_of(command, [](const std::string& word) { return word.starts_with("--model"); }),
      "each side needs a --model");
  return command;
}

class Compare final : public CommandState {
 public:
  Command command() override {
    using Text = const std::string&;
    const auto add_to = [this](int side) {
      return [this, side](Text text) {
        std::ranges::copy(split_arguments(text), std::back_inserter(sides_[side]));
      };
    };
    const std::vector<Option> own{
        {"--a", "\"OPTIONS\"", "Of the old side alone; a build or a saved result may come first", add_to(0)},
        {"--b", "\"OPTIONS\"", "Of the new side alone", add_to(1)},
        {"--rounds", "N",
         fmt::format("Fresh pairs of processes; four times as many find half the change ({})", rounds_),
         [this](Text text) { rounds_ = static_cast<int>(parse_integer(text, 2, 1000)); }},
        {"--one-at-a-time", "", "For sides that do not fit in memory together",
         [this](Text) { one_at_a_time_ = true; }},
        {"--fail-if-slower", "PERCENT", "Exits with 1 if B is surely slower, and takes this much more time",
         [this](Text text) {
           tolerated_ = parse_number(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
           require<UsageError>(*tolerated_ >= 0, "expected a percentage of at least 0, not '{}'", text);
         }}};
    return {"compare",
            "Times A and B in turns, and says whether B is faster",
            own + forwarding(options_.for_benchmark(), shared_) + json_.option(),
            [this] { return run(); },
            {"bench_train compare --model seq2seq --a \"--optimize none\" --b \"--optimize all\"",
             "bench_train compare ../main/build build --model resnet50 --fail-if-slower 3",
             "bench_train compare before.json after.json"},
            Option{"[A B]", "", "Two builds, or two saved results",
                   [this](Text text) { paths_.push_back(text); }}};
  }

 private:
  Comparison compare() {
    require<UsageError>(paths_.empty() || paths_.size() == 2, "name two builds or two results, not {}",
                        paths_.size());
    for (size_t side = 0; side < paths_.size(); ++side)
      sides_[side].insert(sides_[side].begin(), paths_[side]);
    if (std::ranges::none_of(sides_, is_saved))
      return compare_commands(command_of(sides_[0], shared_), command_of(sides_[1], shared_), rounds_,
                              one_at_a_time_);
    require<UsageError>(std::ranges::all_of(sides_, is_saved),
                        "a saved result compares only with another; benchmark with --json first");
    require<UsageError>(shared_.empty() && sides_[0].size() + sides_[1].size() == 2,
                        "saved results take no options of a run");
    json_.require_usable({.data = sides_[0][0], .weights = sides_[1][0]});
    return compare_saved(sides_[0][0], sides_[1][0]);
  }

  int run() {
    json_.require_usable(options_.configuration());
    const Comparison comparison = compare();
    json_.show(format_comparison(comparison), to_text(comparison_json(comparison)));
    const std::optional<Interval>& interval = comparison.ratio.interval;
    require(!tolerated_ || interval,
            "a result of one step has no interval, so --fail-if-slower cannot judge it");
    if (tolerated_ && !comparison.ratio.is_slower_by(*tolerated_) &&
        100 * (1 / interval->low - 1) > *tolerated_) {
      fmt::print(stderr, "The interval does not rule out {}% more time; more --rounds would narrow it.\n",
                 *tolerated_);
    }
    require(!tolerated_ || !comparison.ratio.is_slower_by(*tolerated_),
            "B takes {:.1f}% more time than A, and {}% is allowed", 100 * (1 / comparison.ratio.value - 1),
            tolerated_.value_or(0));
    return 0;
  }

  ConfigurationOptions options_;
  JsonTarget json_;
  Words shared_, paths_;
  std::array<Words, 2> sides_;
  int rounds_ = kDefaultRounds;
  bool one_at_a_time_ = false;
  std::optional<double> tolerated_;
};

const RegisterCommand<Compare> kCompare;

}  // namespace
}  // namespace tally
