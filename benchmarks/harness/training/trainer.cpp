#include "benchmarks/harness/training/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/ranks/communication.h"
#include "benchmarks/harness/result_screen.h"
#include "benchmarks/harness/saved_results.h"
#include "benchmarks/harness/text.h"
#include "benchmarks/harness/training/run_folder.h"
#include "benchmarks/harness/training/training_json.h"
#include "engine/core/interrupts.h"
#include "engine/runtime/variables.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

std::string data_of(const Session& session) {
  return session.options().data ? fs::weakly_canonical(*session.options().data).string() : "";
}

/// Faulty memory or links show up here.
void require_same_weights_on_all_ranks(const Session& session) {
  if (session.ranks().size == 1) return;
  size_t hash = 0;
  for (Variable* weight : session.workload().parameters().saved()) {
    const HostTensor values = read_variable(session.device(), *weight);
    hash = hash * 31 + std::hash<std::string_view>()({values.elements<char>().data(), values.bytes.size()});
  }
  const std::vector<std::string> hashes = session.ranks().gather(std::to_string(hash));
  const auto other = std::ranges::find_if(hashes, [&](const std::string& one) { return one != hashes[0]; });
  require(other == hashes.end(), "the weights of rank {} have drifted from those of rank 0",
          other - hashes.begin());
}

}  // namespace

void require_finite(const Quality& quality, std::string_view context, std::string_view when) {
  for (const auto& [name, value] : quality) {
    require<Diverged>(std::isfinite(value), "{}: {} is {} {}", context, name, value, when);
  }
}

Trainer::Trainer(Session& session, const TrainingOptions& options, Stepper& stepper, Result& result)
    : session_(session),
      workload_(session.workload()),
      options_(options),
      stepper_(stepper),
      result_(result),
      training_(result.training.emplace()) {}

std::optional<fs::path> Trainer::file(const std::string& name) const {
  return options_.out ? std::optional(*options_.out / name) : std::nullopt;
}

void Trainer::take_options() {
  training_.metric = session_.model().target_metric;
  training_.lower_is_better = session_.model().lower_is_better;
  training_.target = options_.target;
  training_.price_per_hour = options_.price_per_hour;
}

bool Trainer::take_over(const fs::path& checkpoint) {
  const RunState state = read_run_state(checkpoint);
  begin_resuming(checkpoint, session_);
  step_ = state.step;
  epoch_ = state.epoch;
  stepper_.resume(step_, state.first_loss);
  const Json ended = fs::exists(*file(kResultFile)) ? read_result(*file(kResultFile)) : Json();
  const bool had_finished = field(ended, "/status") == "ok";
  training_ = had_finished ? read_training(ended.at("training")) : state.training;
  take_options();

  const int done = static_cast<int>(training_.epochs.size());
  const auto first =
      std::ranges::find_if(training_.epochs,
                           [&](const Training::Epoch& epoch) { return reaches_target(epoch); }) -
      training_.epochs.begin() + 1;
  require<UsageError>(first >= done,
                      "epoch {} of {} met this target already; the run's result has each epoch's time", first,
                      done);
  training_.reached_target = first == done;
  if (had_finished && (training_.reached_target || done >= options_.epochs)) return false;

  // The checkpoint was written before the last validation, and has the best weights from before it.
  training_.best_epoch = state.training.best_epoch;
  training_.epochs = state.training.epochs;
  training_.reached_target = false;
  if (state.epochs != options_.epochs) {
    result_.warnings.push_back(fmt::format(
        "The run began with --epochs {}. A schedule that follows --epochs has changed on the way.",
        state.epochs));
  }
  if (state.data != data_of(session_))
    result_.warnings.push_back(fmt::format("The first {} steps were on the data at {}.", step_, state.data));
  return true;
}

void Trainer::prepare(bool resumes) {
  const Stopwatch preparing;
  if (session_.configuration().framework == Framework::pytorch) {
    pytorch_.emplace(session_, options_.pytorch_mode);
    stepper_.substitute = [this](const Batch& batch, double share) { return pytorch_->step(batch, share); };
  } else {
    session_.prepare();
  }
  if (resumes) {
    best_weights_ = finish_resuming(*file(kCheckpointFile), session_);
    if (session_.ranks().is_first()) fmt::print(stderr, "Resuming after step {}\n", step_);
  }
  training_.setup_seconds += session_.setup_seconds();
  training_.tuning_seconds += preparing.seconds();
}

void Trainer::run() {
  take_options();
  result_.communication = describe_communication(session_);
  result_.model_flops = result_.executed_flops = std::nullopt;
  const bool resumes = options_.resume && fs::exists(*file(kCheckpointFile));
  if (resumes && !take_over(*file(kCheckpointFile))) {
    result_.notes.emplace_back("The run had finished, so its folder is left as it was.");
    return;
  }
  prepare(resumes);
  if (!training_.epochs.empty() && training_.epochs.back().valid.empty()) validate();
  while (std::ssize(training_.epochs) < options_.epochs && !training_.reached_target) {
    train_epoch();
    validate();
  }
  if (!steps_.empty()) result_.timing = summarize_steps(steps_, 0);
  test();
  result_.memory = pytorch_ ? MemoryUse() : measured_memory(session_);
  if (pytorch_) {
    training_.tuning_seconds += pytorch_->compiling_seconds();
    result_.notes.push_back(pytorch_->note());
  }
  if (options_.target && !training_.reached_target) {
    result_.warnings.push_back(fmt::format("The target of {} {} was not reached; allow more --epochs.",
                                           training_.metric, *options_.target));
  }
}

void Trainer::train_epoch() {
  // Evaluation may have moved the arena, and capturing anew is no part of a step.
  if (!pytorch_) std::ranges::for_each(session_.programs(), &Program::prepare);
  const int64_t total = workload_.steps_per_epoch();
  const bool saves = options_.out && !pytorch_;
  // Without a checkpoint to write, an interrupt may as well end the process.
  std::optional<Interrupts> interrupts;
  if (saves) interrupts.emplace();
  const auto is_interrupted = [&] { return saves && interrupts->arrived(); };

  for (bool ended = false; !ended;) {
    run_steps(total, [&](double seconds) {
      return !is_interrupted() && (!saves || seconds < options_.checkpoint_seconds);
    });
    ended = epoch_.steps >= total;
    if (ended) {
      training_.epochs.push_back({.loss = epoch_.losses / epoch_.units,
                                  .seconds = epoch_.seconds,
                                  .checkpoint_seconds = epoch_.checkpoint_seconds});
      epoch_ = {};
    }
    const Stopwatch saving;
    synchronize_weights();
    if (saves) save();
    (ended ? training_.epochs.back().checkpoint_seconds : epoch_.checkpoint_seconds) +=
        saves ? saving.seconds() : 0;

    double stops = is_interrupted() ? 1 : 0;
    session_.ranks().sum({&stops, 1});
    require(stops == 0, "interrupted after step {}, which is saved; add --resume to go on", step_);
  }
}

void Trainer::run_steps(int64_t total, const std::function<bool(double)>& may_go_on) {
  constexpr size_t kTracedSteps = 5;
  const int64_t before = epoch_.steps;
  Progress progress(fmt::format("Epoch {}", training_.epochs.size() + 1), total - before,
                    session_.ranks().is_first());
  Stopwatch since_energy;
  const auto count = [&](const FinishedStep& step) {
    steps_.push_back(step);
    result_.last_loss = step.loss;
    ++step_;
    epoch_ = {epoch_.steps + 1, epoch_.losses + step.loss * step.units, epoch_.units + step.units,
              epoch_.seconds + step.seconds, epoch_.checkpoint_seconds};
    if (since_energy.seconds() > 1) {
      count_energy();
      since_energy = {};
    }
    // PyTorch's first step compiles, and has no time to give a rate.
    if (!progress.due() || (pytorch_ && step_ == 1)) return;
    progress.show(epoch_.steps - before,
                  fmt::format("loss {}  {} {}/s", format_number(epoch_.losses / epoch_.units),
                              format_number(epoch_.units / epoch_.seconds), result_.unit));
  };

  joules_counted_.reset();
  count_energy();
  if (steps_.empty() && session_.configuration().trace) {
    Trace trace(session_);
    Profile profile;
    trace.follow(profile);
    const Profiling profiling(session_.runtime(), profile);
    stepper_.run(
        [&](int64_t started, double) { return started < std::min<int64_t>(kTracedSteps, total - before); },
        count);
    trace.write();
  }
  stepper_.run(
      [&, left = total - epoch_.steps](int64_t started, double seconds) {
        return started < left && (started == 0 || may_go_on(seconds));
      },
      count);
  count_energy();
}

void Trainer::count_energy() {
  Device& device = session_.device();
  if (device.info().is_host && !session_.configuration().is_first_on_machine) return;
  const std::optional<double> now = device.telemetry().joules;
  if (const std::optional<double> before = std::exchange(joules_counted_, now); before && now)
    own_joules_ = own_joules_.value_or(0) + *now - *before;
}

/// Brings the model's own variables, and the energy, up to date on every rank.
void Trainer::synchronize_weights() {
  if (pytorch_) workload_.parameters().write_weights(session_.device(), pytorch_->weights());
  session_.share_statistics();
  require_same_weights_on_all_ranks(session_);
  std::array energy{own_joules_.value_or(0), own_joules_ ? 1.0 : 0.0};
  own_joules_.reset();
  session_.ranks().sum(energy);
  if (energy[1] > 0) training_.joules = training_.joules.value_or(0) + energy[0];
}

void Trainer::begin_writing() {
  if (std::exchange(has_written_, true) || !session_.ranks().is_first()) return;
  // These would describe an earlier run, or an earlier end of this one.
  for (const char* name :
       {session_.model().outputs_file.c_str(), kResultFile, kDawnbenchEntry, kDawnbenchTable, kMlperfLog})
    fs::remove(*file(name));
  if (pytorch_) fs::remove(*file(kCheckpointFile));
  fs::create_directories(*options_.out);
  // What a killed run was writing.
  for (const fs::path& left : fs::directory_iterator(*options_.out)) {
    const std::string name = left.filename();
    if (name.ends_with(".partial") && (name.starts_with(kCheckpointFile) || name.starts_with(kWeightsFile)))
      fs::remove(left);
  }
}

void Trainer::save() {
  begin_writing();
  save_checkpoint(*file(kCheckpointFile), session_,
                  {step_, epoch_, training_, *stepper_.first_loss(), options_.epochs, data_of(session_)},
                  best_weights_);
}

void Trainer::validate() {
  const int number = static_cast<int>(training_.epochs.size());
  // The first weights are the best so far whatever they score, and a failing evaluation must not lose them.
  if (number == 1) keep_as_best(number);
  Training::Epoch& epoch = training_.epochs.back();
  const Stopwatch evaluating;
  epoch.valid = workload_.evaluate(Split::valid, std::nullopt);
  epoch.validation_seconds = evaluating.seconds();
  if (session_.ranks().is_first()) {
    fmt::print(stderr, "Epoch {}: loss {} in {}; validation {} in {}\n", number, format_number(epoch.loss),
               format_seconds(epoch.seconds), format_quality(epoch.valid),
               format_seconds(epoch.validation_seconds));
  }
  require_finite(epoch.valid, "training diverged", fmt::format("after epoch {}", number));
  // Where no metric ranks the weights, the latest count as the best.
  if (training_.metric.empty()) {
    if (number > 1) keep_as_best(number);
    return;
  }
  const double score = epoch.valid.at(training_.metric);
  if (number > 1 &&
      is_as_good(score, training_.epochs.at(training_.best_epoch - 1).valid.at(training_.metric)))
    keep_as_best(number);
  training_.reached_target = reaches_target(epoch);
}

bool Trainer::reaches_target(const Training::Epoch& epoch) const {
  return options_.target && !epoch.valid.empty() &&
         is_as_good(epoch.valid.at(training_.metric), *options_.target);
}

bool Trainer::is_as_good(double score, double other) const {
  return training_.lower_is_better ? score <= other : score >= other;
}

void Trainer::keep_as_best(int epoch) {
  const Stopwatch saving;
  best_weights_.clear();
  best_weights_ = workload_.parameters().read_weights(session_.device());
  if (const std::optional<fs::path> path = file(kWeightsFile)) {
    begin_writing();
    if (session_.ranks().is_first()) write_safetensors(*path, best_weights_, weights_metadata(session_));
    training_.epochs.back().checkpoint_seconds += saving.seconds();
  }
  training_.best_epoch = epoch;
}

void Trainer::test() {
  const Stopwatch testing;
  if (file(kResultFile)) begin_writing();
  workload_.parameters().write_weights(session_.device(), best_weights_);
  best_weights_.clear();
  training_.test = workload_.evaluate(Split::test, file(session_.model().outputs_file));
  training_.test_seconds = testing.seconds();
}

}  // namespace tally
