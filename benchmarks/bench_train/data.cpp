#include <algorithm>
#include <ranges>
#include <set>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/data/bench.h"
#include "benchmarks/bench_train/data/check.h"
#include "benchmarks/bench_train/data/fetch.h"
#include "benchmarks/harness/options.h"

namespace tally {
namespace {

using Text = const std::string&;
using Names = std::vector<std::string>;

const std::map<std::string, Names> kOptionsOfAction{
    {"fetch", {"--out", "--mirror", "--parts", "--no-checksum"}},
    {"check", {"--data", "--model", "--set", "--batch-size", "--threads"}},
    {"bench",
     {"--data", "--model", "--set", "--batch-size", "--threads", "--framework", "--seconds", "--json"}}};

/// Takes each of a list's values in turn.
std::function<void(Text)> each_of_list(const std::function<void(Text)>& take) {
  return [=](Text text) {
    for (const auto part : std::views::split(text, ',')) take(std::string(part.begin(), part.end()));
  };
}

class Data final : public CommandState {
 public:
  Command command() override {
    std::vector<Option> options =
        fetch_options() + options_.only({"--data", "--model", "--set", "--plugin"}) + bench_options();
    for (Option& option : options) {
      option.take = [this, name = option.name, take = option.take](Text text) {
        given_.insert(name);
        take(text);
      };
    }
    return {"data",
            "Downloads a data set, lists its bad files, or times its loader",
            options,
            [this] { return run(); },
            {"bench_train data fetch", "bench_train data fetch cifar10 --out data/cifar10",
             "bench_train data check --data photos --model resnet50",
             "bench_train data bench --model resnet50 --data photos --threads 1,2 --framework tally,pytorch"},
            Option{"fetch [NAME]|check|bench", "", "fetch without a name lists the data sets",
                   [this](Text word) { words_.push_back(word); }}};
  }

 private:
  std::vector<Option> fetch_options() {
    return {{"--out", "DIR", "fetch: the data set's folder (data/NAME)",
             [this](Text text) { fetch_.out = text; }},
            {"--mirror", "URL", "fetch: takes each file from URL/FILE",
             [this](Text text) { fetch_.mirror = text; }},
            {"--parts", "PART,...", "fetch: which parts of librispeech",
             each_of_list([this](Text part) { fetch_.parts.push_back(part); })},
            {"--no-checksum", "", "fetch: accepts files that a mirror has packed anew",
             [this](Text) { fetch_.verify = false; }}};
  }

  /// Each value is parsed as it is for the other commands.
  Option list_of(Text name, Text value, Text help, const std::function<void(const Configuration&)>& keep) {
    return {name, value, help, each_of_list([=, this](Text text) {
              options_.only({name}).front().take(text);
              keep(options_.configuration());
            })};
  }

  std::vector<Option> bench_options() {
    static constexpr double kMostSeconds = 3600;
    return {
        list_of("--threads", "N,...", "Threads, and PyTorch's workers (one a core, at most 16)",
                [this](const Configuration& given) { bench_.threads.push_back(given.threads); }),
        list_of("--batch-size", "N,...", "(the model's default)",
                [this](const Configuration& given) {
                  require<UsageError>(!given.largest_batch, "expected a number, not 'max'");
                  bench_.batch_sizes.push_back(given.batch_size);
                }),
        list_of("--framework", "tally,pytorch", "bench: whose loaders to time (tally)",
                [this](const Configuration& given) { bench_.frameworks.insert(given.framework); }),
        {"--seconds", "S", "bench: how long to time each case (2)",
         [this](Text text) {
           bench_.seconds = parse_number(text);
           require<UsageError>(bench_.seconds > 0 && bench_.seconds <= kMostSeconds,
                               "expected more than 0 and at most {}", kMostSeconds);
         }},
        {"--json", "FILE|-", "bench: writes the figures", [this](Text text) { bench_.json.path = text; }}};
  }

  int run() const {
    require<UsageError>(!words_.empty(), "data needs one of fetch, check and bench");
    Text action = words_[0];
    if (!kOptionsOfAction.contains(action)) fail_unknown("action", action, {"fetch", "check", "bench"});
    require<UsageError>(words_.size() <= (action == "fetch" ? 2 : 1), "unexpected argument '{}'",
                        words_.back());
    for (Text option : given_) {
      require<UsageError>(std::ranges::contains(kOptionsOfAction.at(action), option),
                          "data {} has no option {}", action, option);
    }
    if (action == "bench") return bench_loaders(options_.configuration(), bench_);
    if (action == "check") {
      require<UsageError>(bench_.threads.size() < 2 && bench_.batch_sizes.size() < 2,
                          "only data bench takes lists");
      return check_data(options_.configuration());
    }
    if (words_.size() == 2) return fetch_data(words_[1], fetch_);
    require<UsageError>(given_.empty(), "name the data set to fetch; `data fetch` alone lists them");
    print_data_sets();
    return 0;
  }

  ConfigurationOptions options_;
  FetchOptions fetch_;
  LoaderCases bench_;
  Names words_;
  std::set<std::string> given_;
};

const RegisterCommand<Data> kData;

}  // namespace
}  // namespace tally
