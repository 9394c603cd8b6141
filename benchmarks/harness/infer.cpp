#include "benchmarks/harness/infer.h"

#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/trace.h"
#include "benchmarks/harness/training/entries.h"
#include "benchmarks/harness/training/run_folder.h"
#include "benchmarks/harness/training/train.h"
#include "engine/core/stopwatch.h"

namespace tally {
namespace {

constexpr int64_t kLeastBatches = 2, kLeastSingles = 10;
constexpr double kBatchSeconds = 3, kSingleSeconds = 5;

/// Goes round the test split. Reading and decoding are off the clock.
std::vector<TimedStep> time_requests(const Session& session, int64_t least, double seconds) {
  constexpr int64_t kMostRequests = 10'000;
  const Inference& inference = *session.inference();
  const Configuration& configuration = session.configuration();
  int64_t next = 0;
  const auto answer_next = [&] {
    const Inference::Request request = inference.request(next++ % inference.requests);
    const Stopwatch watch;
    request.answer();
    return TimedStep{watch.seconds(), request.items};
  };
  while (next < configuration.warmup.value_or(1)) answer_next();

  std::vector<TimedStep> timed;
  const Stopwatch spent;
  const auto wants_more = [&](int64_t done) {
    return configuration.steps ? done < *configuration.steps
                               : done < least || (done < kMostRequests && spent.seconds() < seconds);
  };
  for (next = 0; wants_more(next);) timed.push_back(answer_next());
  return timed;
}

void trace_a_request(const Session& session) {
  Trace trace(session);
  if (!trace.is_wanted()) return;
  Profile profile;
  trace.follow(profile);
  const Profiling profiling(session.runtime(), profile);
  {
    const Activity activity("main", "request");
    session.inference()->request(0).answer();
  }
  trace.write();
}

Configuration at_batch(Configuration configuration, int64_t batch_size) {
  configuration.largest_batch = false;
  configuration.batch_size = batch_size;
  return configuration;
}

Timing time_singles(Device& device, const Configuration& configuration) {
  Session session(device, at_batch(configuration, 1), Session::Purpose::inference);
  session.prepare();
  return summarize_steps(time_requests(session, kLeastSingles, kSingleSeconds), 0);
}

void add_latency(const Timing& timing, InferenceFigures& figures) {
  figures.requests = timing.steps;
  figures.median_seconds = timing.median_seconds;
  figures.p99_seconds = timing.p99_seconds;
  figures.mean_seconds = timing.mean_seconds;
}

void add_cost(const InferenceOptions& options, InferenceFigures& figures) {
  if (options.price_per_hour)
    figures.cost_per_item = *options.price_per_hour / 3600 / figures.items_per_second;
}

Result infer_in_baseline(Device& device, const Configuration& configuration,
                         const InferenceOptions& options) {
  require<UsageError>(configuration.framework == Framework::pytorch,
                      "the JAX baseline runs benchmarks and check; infer takes --framework tally or pytorch");
  require<UsageError>(!options.out, "--out is for Tally's answers; the baseline is only timed");
  Result result = time_requests_in_pytorch(device, configuration, kLeastBatches, kBatchSeconds);
  if (result.status == Status::ok) {
    const Result singles =
        time_requests_in_pytorch(device, at_batch(configuration, 1), kLeastSingles, kSingleSeconds);
    result.status = singles.status;
    result.message = singles.message;
    if (singles.status == Status::ok) {
      result.inference->items_per_second = result.timing->throughput.value;
      add_cost(options, *result.inference);
      add_latency(*singles.timing, *result.inference);
      // The last note tells how its answers compare; the others are the batch's over again.
      result.notes.push_back(singles.notes.back());
      result.warnings.append_range(singles.warnings);
    }
  }
  if (result.status != Status::ok) result.inference.reset();
  result.task = "infer";
  result.timing.reset();
  return result;
}

}  // namespace

Result infer(Device& device, Configuration configuration, const InferenceOptions& options) {
  const Model& model = find_model(configuration.model);
  require<UsageError>(configuration.weights || !options.out,
                      "--out is for the answers of trained weights; name them with --weights");
  // --overwrite must not reach a training run's result.
  require<UsageError>(!options.out || !std::filesystem::exists(*options.out / kWeightsFile),
                      "{} holds a training run; choose another --out", options.out.value_or("").string());
  require_usable_folder({.epochs = 0, .out = options.out, .overwrite = options.overwrite}, model);
  if (configuration.weights) configuration = for_scoring(configuration);
  if (configuration.framework != Framework::tally) return infer_in_baseline(device, configuration, options);

  std::optional<Session> session(std::in_place, device, configuration, Session::Purpose::inference);
  if (configuration.weights || !session->inference()) session->workload().require_split(Split::test);
  require<UsageError>(session->inference().has_value(), "{} has no inference", model.name);
  Result result = forecast(*session);
  result.task = "infer";
  if (result.status != Status::ok) return result;

  InferenceFigures figures{.item = session->inference()->item};
  session->prepare();
  figures.items_per_second = estimate_throughput(time_requests(*session, kLeastBatches, kBatchSeconds)).value;
  result.memory = measured_memory(*session);
  trace_a_request(*session);
  session.reset();
  add_cost(options, figures);
  add_latency(time_singles(device, configuration), figures);

  if (configuration.weights) {
    configuration.runtime.frozen_weights = configuration.runtime.optimize;
    figures.quality = score_weights(
        Session(device, at_batch(configuration, *result.config.batch_size), Session::Purpose::scoring),
        options.out);
  } else {
    result.notes.emplace_back(
        "The weights are random, so there is no quality, and a search may run to its longest.");
  }
  result.inference = figures;
  if (options.out) {
    write_inference_entry(*options.out, result, model, options.author);
    write_text(*options.out / kResultFile, format_json(result));
  }
  return result;
}

std::optional<MemoryUse> inference_memory(const Session& training) {
  Configuration configuration = at_batch(training.configuration(), training.options().batch_size);
  configuration.runtime.replication = {};
  const Session session(training.device(), configuration, Session::Purpose::inference);
  return session.inference() ? std::optional(planned_memory(session)) : std::nullopt;
}

}  // namespace tally
