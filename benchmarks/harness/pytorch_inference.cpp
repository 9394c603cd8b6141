#include "benchmarks/harness/baseline_figures.h"
#include "benchmarks/harness/baseline_job.h"
#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/pytorch.h"
#include "engine/core/stopwatch.h"
#include "models/request_source.h"

namespace tally {
namespace {

/// About as many as the engine would answer in the time.
void add_requests(BaselineJob& job, const Session& session, RequestSource& source, int64_t least,
                  double seconds) {
  constexpr int64_t kMostItems = 1024;
  const int64_t most =
      std::min({session.inference()->requests, std::max(least, kMostItems / session.options().batch_size),
                session.configuration().steps.value_or(kMostItems)});
  const Stopwatch spent;
  for (int64_t index = 0; index < most && (index < least || spent.seconds() < seconds); ++index)
    job.add(source.answered_request(index));
}

}  // namespace

Result time_requests_in_pytorch(Device& device, const Configuration& configuration, int64_t least,
                                double seconds) {
  Result result;
  std::optional<BaselineJob> job;
  {
    // The engine gives its memory back before Python starts.
    Session session(device, configuration, Session::Purpose::inference);
    auto* const source = dynamic_cast<RequestSource*>(&session.workload());
    require<UsageError>(
        source != nullptr,
        "PyTorch's inference is there for the image classifiers, seq2seq and transformer, not for {}",
        configuration.model);
    session.workload().require_split(Split::test);
    if (!session.fits()) return forecast(session);
    result = describe(session);
    result.inference = {.item = session.inference()->item};
    job.emplace(session, 0);
    session.prepare();
    add_requests(*job, session, *source, least, seconds);
  }
  nlohmann::json task = {{"task", "infer"},
                         {"warmup", configuration.warmup.value_or(0)},
                         {"seconds", seconds},
                         {"least_steps", std::max(least, std::ssize(job->batches()))}};
  if (configuration.steps) task["steps"] = *configuration.steps;
  const nlohmann::json modes = job->run(task).at("modes");
  const nlohmann::json& fastest = take_figures(modes, job->batches(), result);
  if (result.status != Status::ok) return result;

  double items = 0;
  for (const Batch& batch : job->batches()) items += batch.units;
  const double same = fastest.at("same_answers");
  result.notes.push_back(fmt::format("At batch {}, {} of {} answers of the {} mode are the same as Tally's.",
                                     *result.config.batch_size, same, items,
                                     fastest.at("mode").get<std::string>()));
  return result;
}

}  // namespace tally
