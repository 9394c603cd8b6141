#include "benchmarks/harness/training/train.h"

#include <algorithm>

#include "benchmarks/harness/folder_lock.h"
#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/training/entries.h"
#include "benchmarks/harness/training/run_folder.h"
#include "benchmarks/harness/training/trainer.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

Result score_only(const Session& session, const TrainingOptions& options) {
  require<UsageError>(!options.target, "--target is for training, but --epochs is 0");
  if (!session.fits()) return forecast(session);
  Result result = describe(session);
  record_failures(result, [&] {
    result.training =
        Training{.metric = session.model().target_metric, .test = score_weights(session, options.out)};
  });
  return result;
}

Result train_once(Device& device, Configuration configuration, TrainingOptions options) {
  if (options.epochs == 0) {
    Session session(device, for_scoring(configuration), Session::Purpose::scoring);
    return train(session, options);
  }
  if (options.resume && fs::exists(*options.out / kCheckpointFile)) {
    const RunState state = read_run_state(*options.out / kCheckpointFile);
    configuration.first_step = state.step;
    if (options.epochs_are_default) options.epochs = state.epochs;
    if (!options.target) options.target = state.training.target;
  }
  configuration.epochs = options.epochs;
  Session session(device, configuration, Session::Purpose::training);
  return train(session, options);
}

/// One run and several have different layouts.
void require_same_layout(const TrainingOptions& options) {
  if (!options.out || !fs::is_directory(*options.out)) return;
  for (const fs::path& entry : fs::directory_iterator(*options.out)) {
    const bool is_of_several =
        entry.filename().string().starts_with(kSeedPrefix) && fs::exists(entry / kCheckpointFile);
    require<UsageError>(options.runs > 1 ? entry.filename() != kCheckpointFile : !is_of_several,
                        "{} holds {}; choose another --out", options.out->string(),
                        is_of_several ? "several runs, so it needs --runs" : "a single run");
  }
}

Training::Run summary_of(const Result& result) {
  const Training& training = *result.training;
  return {result.config.seed,
          training.reached_target,
          static_cast<int>(training.epochs.size()),
          training.dawnbench_seconds(),
          training.mlperf_seconds(),
          training.metric.empty()
              ? std::nullopt
              : std::optional(training.epochs.at(training.best_epoch - 1).valid.at(training.metric))};
}

}  // namespace

void require_usable_folder(const TrainingOptions& options, const Model& model) {
  require<UsageError>(!options.resume || options.out, "--resume needs the run's folder; name it with --out");
  require<UsageError>(!options.resume || !options.overwrite,
                      "--resume keeps a run and --overwrite replaces it; choose one");
  require<UsageError>(!options.resume || options.epochs > 0, "--resume is for training, but --epochs is 0");
  if (!options.out) return;
  const bool has_checkpoint = fs::exists(*options.out / kCheckpointFile);
  require<UsageError>(options.epochs > 0 || !has_checkpoint, "{} holds a training run; choose another --out",
                      options.out->string());
  for (const char* name : {kWeightsFile, model.outputs_file.c_str(), kResultFile, kCheckpointFile,
                           kDawnbenchEntry, kDawnbenchTable, kMlperfLog}) {
    const fs::path file = *options.out / name;
    require_writable(file);
    require<UsageError>(options.overwrite || (options.resume && has_checkpoint) || !fs::exists(file),
                        "{} is there from an earlier run{}; choose another --out, or pass {}--overwrite",
                        file.string(), options.resume ? " that left no checkpoint" : "",
                        has_checkpoint ? "--resume or " : "");
  }
}

Configuration for_scoring(Configuration configuration) {
  require<UsageError>(configuration.weights.has_value(),
                      "--epochs 0 only scores weights; name them with --weights");
  if (!std::ranges::contains(find_model(configuration.model).settings.all(), kHoldout, &Setting::name))
    return configuration;
  // Weights that were trained here say so, and are scored on the part that their training held out.
  Metadata stored = read_safetensors_metadata(*configuration.weights);
  if (!stored.contains(kTrainedBy)) stored[kHoldout] = "0";
  if (stored.contains(kHoldout))
    configuration.settings.insert(configuration.settings.begin(), "holdout=" + stored[kHoldout]);
  return configuration;
}

Quality score_weights(const Session& session, const std::optional<fs::path>& folder) {
  session.load_weights();
  Quality quality = session.workload().evaluate(
      Split::test, folder ? std::optional(*folder / session.model().outputs_file) : std::nullopt);
  require_finite(quality, "the weights have diverged", "on the test split");
  return quality;
}

Result train(Session& session, const TrainingOptions& options) {
  require<UsageError>(!options.target || !session.model().target_metric.empty(),
                      "no score ranks the weights of {}, so it takes no --target; use --epochs",
                      session.model().name);
  const bool trains = options.epochs > 0;
  if (trains) session.workload().require_split(Split::valid);
  session.workload().require_split(Split::test);

  std::optional<Trainer> trainer;
  const auto run_trainer = [&](Stepper& stepper, Result& found) {
    trainer.emplace(session, options, stepper, found).run();
  };
  Result result = trains ? run_session(session, run_trainer) : score_only(session, options);
  result.task = "train";
  if (options.is_repeat) result.first_step_seconds.reset();
  if (!options.out || !result.training || !session.ranks().is_first()) return result;
  if (trains && (!trainer->has_written() || result.training->best_epoch == 0)) return result;
  if (trains && result.status == Status::ok)
    write_training_entries(*options.out, result, session.model(), options.author);
  // Last, since it marks the run as finished.
  write_text(*options.out / kResultFile, format_json(result));
  return result;
}

Result train_runs(Device& device, Configuration configuration, const TrainingOptions& options) {
  require<UsageError>(options.runs == 1 || options.epochs > 0, "--runs is for training, but --epochs is 0");
  require<UsageError>(configuration.framework != Framework::jax,
                      "the JAX baseline runs benchmarks and check; train takes --framework tally or pytorch");
  require<UsageError>(configuration.framework == Framework::tally || !options.resume,
                      "PyTorch's runs keep no checkpoint, so they cannot be resumed");
  require_same_layout(options);
  std::vector<TrainingOptions> each(options.runs, options);
  for (int run = 0; run < options.runs; ++run) {
    if (options.out && options.runs > 1)
      *each[run].out /= fmt::format("{}{}", kSeedPrefix, configuration.seed + run);
    require_usable_folder(each[run], find_model(configuration.model));
  }
  const bool writes = options.out && configuration.ranks->is_first();
  const std::optional<FolderLock> lock =
      writes ? std::optional<FolderLock>(std::in_place, *options.out, "run") : std::nullopt;
  configuration.ranks->wait_for_all();

  std::vector<Result> results;
  std::vector<Training::Run> runs;
  const bool is_pytorch = configuration.framework == Framework::pytorch && options.epochs > 0;
  const std::string pytorch_mode = is_pytorch ? fastest_pytorch_mode(device, configuration) : "";
  for (TrainingOptions& own : each) {
    own.pytorch_mode = pytorch_mode;
    own.is_repeat = !results.empty();
    const Result& result = results.emplace_back(train_once(device, configuration, own));
    if (result.status != Status::ok || options.runs == 1) return result;
    runs.push_back(summary_of(result));
    ++configuration.seed;
  }
  std::ranges::sort(results, {}, [](const Result& one) {
    return std::pair(!one.training->reached_target, one.training->dawnbench_seconds());
  });
  Result median = results[(results.size() - 1) / 2];
  median.training->runs = runs;
  median.notes.push_back(
      fmt::format("All but the spread is of the median run, that of seed {}.", median.config.seed));
  if (writes) write_text(*options.out / kRunsFile, format_json(median));
  return median;
}

}  // namespace tally
