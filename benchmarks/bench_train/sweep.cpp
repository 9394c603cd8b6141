#include <algorithm>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/sweep/sweep.h"
#include "benchmarks/harness/training/training_options.h"
#include "engine/core/process.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

using Text = const std::string&;
using Words = std::vector<std::string>;

std::string one_of(Text text, const Words& valid) {
  if (!std::ranges::contains(valid, text)) fail_unknown("value", text, valid);
  return text;
}

/// Each case would otherwise fail by itself.
void require_options_of(Text task, const Words& words) {
  for (const auto make : command_makers()) {
    const std::unique_ptr<CommandState> state = make();
    const Command command = state->command();
    for (Text word : command.name == task ? words : Words()) {
      const std::string name = word.substr(0, word.find('='));
      require<UsageError>(std::ranges::contains(command.options, name, &Option::name),
                          "the cases run {}, which has no option {}", task, name);
    }
  }
}

class Sweep final : public CommandState {
 public:
  Command command() override {
    const std::vector<Option> own{
        {"--out", "DIR",
         "Gets a result and a log for each case, and results.csv; cases that it has are not run again",
         [this](Text text) { sweep_.out = text; }},
        {"--vary", "KEY=A,B", "A setting's values; may be repeated",
         [this](Text text) { add_setting(text, true); }},
        {"--set", "KEY=VALUE,...", "Settings for every model that has them",
         [this](Text text) {
           for (Text one : split_at_commas(text)) add_setting(one, false);
         }},
        {"--task", "benchmark|plan|train|infer", "(train with --target or --epochs, else benchmark)",
         [this](Text text) { task_ = one_of(text, {"benchmark", "plan", "train", "infer"}); }},
        {"--scaling", "weak,strong",
         "With --ranks: keep each rank's batch, or share one out (both, where the batch divides)",
         [this](Text text) { choose_scalings(text); }},
        {"--suite", "tbd|deep500|pytorch",
         "TBD's study, Tsinghua's, or the eight beside PyTorch, in place of the options that vary",
         [this](Text text) { suite_ = one_of(text, {"tbd", "deep500", "pytorch"}); }},
        {"--quick", "", "The suite's short form", [this](Text) { quick_ = true; }},
        {"--time-limit", "SECONDS", "For each case (3600, or none when training)",
         [this](Text text) { sweep_.time_limit = static_cast<double>(parse_integer(text, 1, 100'000'000)); }},
        {"--retry-failed", "", "Runs the cases that failed again",
         [this](Text) { sweep_.retry_failed = true; }},
        {"--slurm", "FILE", "Writes a batch script for this sweep, and runs nothing",
         [this](Text text) { slurm_ = text; }}};
    const std::vector<Option> fixed = options_.only(
        {"--data", "--weights", "--steps", "--warmup", "--kernel", "--without-kernel", "--plugin",
         "--passes-off", "--deterministic", "--shard-optimizer", "--hostfile", "--launcher"});
    return {"sweep",
            "Runs every combination of the values given, each in a process of its own",
            own + axis_options() + forwarding(fixed + training_options(training_, epochs_), sweep_.shared),
            [this] { return run(); },
            {"bench_train sweep --model resnet50,seq2seq --batch-size 8,16,32 --framework tally,pytorch "
             "--out runs/batches",
             "bench_train sweep --model resnet9 --data cifar10 --target 90 --vary "
             "optimizer=sgd,nesterov,adam --out runs/optimizers",
             "bench_train sweep --suite tbd --quick --out runs/tbd"}};
  }

 private:
  std::vector<Option> axis_options() {
    std::vector<Option> axes = options_.only(
        {"--model", "--batch-size", "--precision", "--threads", "--device", "--framework", "--optimize",
         "--memory-limit", "--seed", "--ranks", "--accumulate", "--bucket-size", "--wire"});
    for (Option& option : axes) {
      option.value += ",...";
      option.take = [this, single = option](Text text) {
        Words values = split_at_commas(text);
        std::ranges::for_each(values, single.take);
        std::erase_if(axes_.options, [&](const auto& axis) { return axis.first == single.name; });
        axes_.options.emplace_back(single.name, values);
      };
    }
    return axes;
  }

  void add_setting(Text text, bool varies) {
    const size_t equals = text.find('=');
    require<UsageError>(equals != std::string::npos, "expected KEY=VALUE, not '{}'", text);
    const std::string values = text.substr(equals + 1);
    const std::string key = text.substr(0, equals);
    const auto earlier = std::ranges::find(axes_.settings, key, &Axis::first);
    if (earlier == axes_.settings.end()) axes_.settings.emplace_back(key, Words());
    // What varies wins over what is set, and otherwise the later over the earlier.
    Words& kept = std::ranges::find(axes_.settings, key, &Axis::first)->second;
    if (varies || kept.size() < 2) kept = varies && !values.empty() ? split_at_commas(values) : Words{values};
  }

  void choose_scalings(Text text) {
    axes_.weak = axes_.strong = false;
    for (Text scaling : split_at_commas(text))
      (one_of(scaling, {"weak", "strong"}) == "weak" ? axes_.weak : axes_.strong) = true;
    scaling_given_ = true;
  }

  bool is_on_gpu() const {
    const std::string& device = options_.configuration().device;
    return device == "auto" ? has_nvidia_driver() : device != "cpu";
  }

  std::vector<SweepCase> suite_cases() {
    require<UsageError>(task_.empty() && !epochs_ && !training_.target && axes_.settings.empty(),
                        "a suite chooses its own tasks and settings");
    const auto named = std::ranges::find(axes_.options, "--model", &Axis::first);
    const Words models = named != axes_.options.end() ? named->second : Words();
    std::vector<SweepCase> cases = suite_ == "pytorch"
                                       ? pytorch_suite(quick_, is_on_gpu(), models)
                                       : (suite_ == "tbd" ? tbd_suite : deep500_suite)(quick_, is_on_gpu());
    const auto model_of = [](const SweepCase& one) { return one.options[0].second; };
    for (Text model : models) {
      require<UsageError>(std::ranges::contains(cases, find_model(model).name, model_of),
                          "the suite {} has no model {}", suite_, model);
    }
    for (const auto& [option, values] : axes_.options) {
      if (option == "--model") {
        std::erase_if(cases,
                      [&](const SweepCase& one) { return !std::ranges::contains(models, model_of(one)); });
        continue;
      }
      require<UsageError>(values.size() == 1 && option != "--batch-size" && option != "--optimize" &&
                              option != "--framework" && option != "--ranks",
                          "a suite varies what it studies itself, so {} cannot be given like this", option);
      sweep_.shared.push_back(option + '=' + values[0]);
    }
    for (const char* task : {"bench_train", "plan"}) require_options_of(task, sweep_.shared);
    return cases;
  }

  std::vector<SweepCase> cases() {
    if (!suite_.empty()) return suite_cases();
    require<UsageError>(!quick_, "--quick is a form of a --suite");
    const bool trains = epochs_ || training_.target;
    require<UsageError>(!trains || task_.empty() || task_ == "train",
                        "--epochs and --target are for --task train");
    if (task_.empty()) task_ = trains ? "train" : "benchmark";
    Words given = sweep_.shared;
    for (const Axis& axis : axes_.options) given.push_back(axis.first);
    require_options_of(task_ == "benchmark" ? "bench_train" : task_, given);
    axes_.on_gpu = is_on_gpu();
    if (!scaling_given_) axes_.strong = axes_.only_where_it_divides = true;
    return product_of(task_, axes_);
  }

  int write_script(const std::vector<SweepCase>& all) const {
    require<UsageError>(!std::filesystem::exists(*slurm_), "{} is there already", slurm_->string());
    Words command{own_program()};
    const Words& given = own_arguments();
    for (size_t at = 0; at < given.size(); ++at) {
      if (given[at] == "--slurm")
        ++at;
      else if (!given[at].starts_with("--slurm="))
        command.push_back(given[at]);
    }
    if (task_ != "infer") command.emplace_back("--launcher=srun");
    require_writable(*slurm_);
    write_text(*slurm_, slurm_script(all, command, is_on_gpu()));
    fmt::print("{} cases on {}; submit them with: sbatch {}\n", all.size(),
               is_on_gpu() ? "GPUs" : "CPUs (for GPUs, pass --device cuda)", slurm_->string());
    return 0;
  }

  int run() {
    constexpr double kUsualLimit = 3600;
    require<UsageError>(!sweep_.out.empty(), "name a folder for the results with --out");
    const std::vector<SweepCase> all = cases();
    if (slurm_) return write_script(all);
    if (task_ != "train" && !sweep_.time_limit) sweep_.time_limit = kUsualLimit;
    const int failures = run_sweep(all, sweep_);
    const int64_t measured = std::ranges::count(all, false, &SweepCase::only_tunes);
    fmt::print("{} cases, of which {} failed, are in {}; see them with: bench_train report {}\n", measured,
               failures, (sweep_.out / "results.csv").string(), sweep_.out.string());
    require(failures < measured, "every case failed");
    return 0;
  }

  ConfigurationOptions options_;
  TrainingOptions training_;
  std::optional<int> epochs_;
  SweepOptions sweep_;
  SweepAxes axes_;
  std::string task_, suite_;
  bool quick_ = false, scaling_given_ = false;
  std::optional<std::filesystem::path> slurm_;
};

const RegisterCommand<Sweep> kSweep;

}  // namespace
}  // namespace tally
