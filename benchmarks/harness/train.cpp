#include "benchmarks/harness/train.h"

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/result_screen.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/text.h"
#include "engine/nn/safetensors.h"

namespace tally {
namespace {

constexpr const char* kWeightsFile = "weights.safetensors";
constexpr const char* kResultFile = "result.json";
constexpr const char* kTrainedBy = "trained by";
constexpr const char* kHoldout = "holdout";

bool has_holdout(const Settings& settings) {
  return std::ranges::count(settings.all(), kHoldout, &Setting::name) > 0;
}

Quality score_test_split(const Session& session, const TrainingOptions& options) {
  return session.workload().evaluate(
      Split::test, options.out ? std::optional(*options.out / session.model().outputs_file) : std::nullopt);
}

void require_finite(const Quality& quality, std::string_view context, std::string_view when) {
  for (const auto& [name, value] : quality) {
    require<Diverged>(std::isfinite(value), "{}: {} is {} {}", context, name, value, when);
  }
}

/// Tunes and runs no training step.
Result score_weights(const Session& session, const TrainingOptions& options) {
  require<UsageError>(!options.target, "--target is for training, but --epochs is 0");
  if (!session.fits()) return forecast(session);
  Result result = describe(session);
  record_failures(result, [&] {
    session.load_weights();
    const Quality quality = score_test_split(session, options);
    require_finite(quality, "the weights have diverged", "on the test split");
    result.training = Training{.metric = session.model().target_metric, .test = quality};
  });
  return result;
}

class Trainer {
 public:
  Trainer(Session& session, const TrainingOptions& options, Stepper& stepper, Result& result)
      : session_(session),
        workload_(session.workload()),
        options_(options),
        stepper_(stepper),
        result_(result),
        training_(result.training.emplace(
            Training{.metric = session.model().target_metric, .target = options.target})) {}

  void run() {
    for (int epoch = 1; epoch <= options_.epochs && !training_.reached_target; ++epoch) {
      train_epoch(epoch);
      validate(epoch);
    }
    result_.timing = summarize_steps(steps_, 0);
    result_.model_flops = result_.executed_flops = std::nullopt;
    workload_.parameters().write_weights(session_.device(), best_weights_);
    best_weights_.clear();
    training_.test = score_test_split(session_, options_);
    result_.memory = measured_memory(session_);
    if (options_.target && !training_.reached_target) {
      result_.warnings.push_back(fmt::format("The target of {} {} was not reached; allow more --epochs.",
                                             training_.metric, *options_.target));
    }
  }

 private:
  void train_epoch(int epoch) {
    // Evaluation may have moved the arena, and capturing anew is no part of a step.
    for (Program* program : workload_.training_programs()) program->prepare();
    const int64_t total = workload_.steps_per_epoch();
    Progress progress(fmt::format("Epoch {}", epoch), total);
    int64_t done = 0;
    double losses = 0;
    double units = 0;
    double seconds = 0;
    stepper_.run([&](int64_t started, double) { return started < total; },
                 [&](const FinishedStep& step) {
                   steps_.push_back(step);
                   result_.last_loss = step.loss;
                   ++done;
                   losses += step.loss * step.units;
                   units += step.units;
                   seconds += step.seconds;
                   if (!progress.due()) return;
                   progress.show(done, fmt::format("loss {}  {} {}/s", format_number(losses / units),
                                                   format_number(units / seconds), result_.unit));
                 });
    training_.epochs.push_back({losses / units, seconds});
  }

  void validate(int number) {
    // The first weights are the best so far whatever they score, and a failing evaluation must not lose them.
    if (number == 1) keep_as_best(number);
    Training::Epoch& epoch = training_.epochs.back();
    const Stopwatch evaluating;
    epoch.valid = workload_.evaluate(Split::valid, std::nullopt);
    fmt::print(stderr, "Epoch {}: loss {} in {}; validation {} in {}\n", number, format_number(epoch.loss),
               format_seconds(epoch.seconds), format_quality(epoch.valid),
               format_seconds(evaluating.seconds()));
    require_finite(epoch.valid, "training diverged", fmt::format("after epoch {}", number));
    // Where no metric ranks the weights, the latest count as the best.
    if (training_.metric.empty()) {
      if (number > 1) keep_as_best(number);
      return;
    }
    const double score = epoch.valid.at(training_.metric);
    if (number > 1 &&
        is_as_good(score, training_.epochs.at(training_.best_epoch - 1).valid.at(training_.metric))) {
      keep_as_best(number);
    }
    training_.reached_target = options_.target && is_as_good(score, *options_.target);
  }

  bool is_as_good(double score, double other) const {
    return session_.model().lower_is_better ? score <= other : score >= other;
  }

  void keep_as_best(int epoch) {
    best_weights_.clear();
    best_weights_ = workload_.parameters().read_weights(session_.device());
    if (options_.out) {
      Metadata metadata = workload_.data_fingerprints();
      metadata[kTrainedBy] = "tally";
      const Settings& settings = session_.options().settings;
      if (has_holdout(settings)) metadata[kHoldout] = settings.text(kHoldout);
      write_safetensors(*options_.out / kWeightsFile, best_weights_, metadata);
      // These would describe the weights of the run that was overwritten.
      std::filesystem::remove(*options_.out / session_.model().outputs_file);
      std::filesystem::remove(*options_.out / kResultFile);
    }
    training_.best_epoch = epoch;
  }

  Session& session_;
  Workload& workload_;
  const TrainingOptions& options_;
  Stepper& stepper_;
  Result& result_;
  Training& training_;
  std::vector<TimedStep> steps_;
  HostTensors best_weights_;
};

}  // namespace

void require_usable_folder(const TrainingOptions& options, const Model& model) {
  if (!options.out) return;
  for (const char* name : {kWeightsFile, model.outputs_file.c_str(), kResultFile}) {
    const std::filesystem::path file = *options.out / name;
    require_writable(file);
    require<UsageError>(options.overwrite || !std::filesystem::exists(file),
                        "{} is there from an earlier run; choose another --out, or pass --overwrite",
                        file.string());
  }
}

Configuration for_scoring(Configuration configuration) {
  require<UsageError>(configuration.weights.has_value(),
                      "--epochs 0 only scores weights; name them with --weights");
  if (!has_holdout(find_model(configuration.model).settings)) return configuration;
  // Weights that were trained here say so, and are scored on the part that their training held out.
  Metadata stored = read_safetensors_metadata(*configuration.weights);
  if (!stored.contains(kTrainedBy)) stored[kHoldout] = "0";
  if (stored.contains(kHoldout))
    configuration.settings.insert(configuration.settings.begin(), "holdout=" + stored[kHoldout]);
  return configuration;
}

Result train(Session& session, const TrainingOptions& options) {
  require<UsageError>(!options.target || !session.model().target_metric.empty(),
                      "no score ranks the weights of {}, so it takes no --target; use --epochs",
                      session.model().name);
  const bool trains = options.epochs > 0;
  if (trains) session.workload().require_split(Split::valid);
  session.workload().require_split(Split::test);
  const auto run_trainer = [&](Stepper& stepper, Result& found) {
    Trainer(session, options, stepper, found).run();
  };
  Result result = trains ? run_session(session, run_trainer) : score_weights(session, options);
  if (options.out && result.training && (!trains || result.training->best_epoch > 0)) {
    write_text(*options.out / kResultFile, format_json(result));
  }
  return result;
}

}  // namespace tally
