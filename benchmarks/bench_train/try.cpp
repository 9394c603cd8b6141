#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/compare/changes.h"
#include "benchmarks/harness/compare/kernel_race.h"
#include "benchmarks/harness/kernel_check.h"
#include "engine/core/process.h"
#include "engine/runtime/backends.h"
#include "kernels/reference/cases.h"

namespace tally {
namespace {

struct Alone {
  std::string screen;
  Json rows;
};

/// Gives the device back, since the comparison's processes will need it.
Alone check_and_time(const Configuration& configuration, const std::string& op, const std::string& name) {
  const std::unique_ptr<Device> device = open_device(configuration.device, configuration.threads);
  const Session session(*device, configuration);
  const Precision precision = configuration.runtime.precision;
  KernelCheck check(*device, op, name);
  Graph cases({precision});
  check.run(reference::record_op_cases(cases, device->info().traits), precision);
  require(check.failures() == 0, "'{}' is wrong in {} of {} cases, so it is not timed", name,
          check.failures(), check.checks());

  const std::vector<KernelRace> races = race_pinned_kernel(session);
  Alone alone{fmt::format("Checked      {} cases against float64, and {} of the model's shapes\n\nAlone\n{}",
                          check.checks(), races.size(), format_races(races, name))};
  for (const KernelRace& race : races) {
    alone.rows.push_back({{"signature", race.node->signature()},
                          {"calls", race.launches},
                          {"seconds", race.seconds},
                          {"rival", race.rival},
                          {"rival_seconds", race.rival_seconds}});
  }
  return alone;
}

class Try final : public CommandState {
 public:
  Command command() override {
    const std::vector<Option> own{
        {"--rounds", "N", fmt::format("Of the comparison inside the model ({})", rounds_),
         [this](const std::string& text) { rounds_ = static_cast<int>(parse_integer(text, 2, 1000)); }}};
    return {"try",
            "Checks one kernel variant, times it alone, and times a model with it against the model without",
            options_.only({"--kernel"}) + forwarding(options_.for_planning_and({"--weights"}), shared_) +
                own + json_.option(),
            [this] { return run(); },
            {"scripts/bench_train try --model seq2seq --kernel softmax_cross_entropy=mine",
             "bench_train try --plugin libmine.so --model resnet9 --kernel max_pool=mine"}};
  }

 private:
  int run() const {
    const Configuration& configuration = options_.configuration();
    require<UsageError>(!configuration.model.empty() && configuration.runtime.tuning.pinned.size() == 1,
                        "name a model and one kernel, as in --model seq2seq --kernel matmul=tiled");
    json_.require_usable(configuration);
    const auto& [op, name] = *configuration.runtime.tuning.pinned.begin();
    const Alone alone = check_and_time(configuration, op, name);
    fmt::print(stderr, "{}", alone.screen);

    const auto command_with = [&](const char* option) {
      std::vector<std::string> command{own_program(), option, op + '=' + name};
      command.append_range(shared_);
      return command;
    };
    const Comparison comparison =
        compare_commands(command_with("--without-kernel"), command_with("--kernel"), rounds_);
    Json json = comparison_json(comparison);
    json["alone"] = alone.rows;
    json_.show(fmt::format("\nInside {}: A is without '{}', B with it\n{}", configuration.model, name,
                           format_comparison(comparison)),
               to_text(json));
    return 0;
  }

  ConfigurationOptions options_;
  JsonTarget json_;
  std::vector<std::string> shared_;
  int rounds_ = 4;
};

const RegisterCommand<Try> kTry;

}  // namespace
}  // namespace tally
