#include "benchmarks/harness/ranks/communication.h"

#include <algorithm>
#include <array>
#include <set>

#include "benchmarks/harness/ranks/cluster.h"
#include "benchmarks/harness/session.h"
#include "engine/core/stopwatch.h"

namespace tally {

std::optional<Communication> describe_communication(const Session& session) {
  const Configuration& configuration = session.configuration();
  if (!configuration.runtime.replication.exchanges || configuration.hosts.empty()) return std::nullopt;
  const Communicator* communicator = configuration.runtime.communicator;
  return Communication{
      .library = communicator != nullptr ? communicator->library() : "DistributedDataParallel",
      .topology = describe_topology(configuration.hosts),
      .nodes = static_cast<int>(std::set(configuration.hosts.begin(), configuration.hosts.end()).size())};
}

void add_timed_steps(Communication& communication, const Session& session,
                     std::span<const FinishedStep> steps, const Communicator::Totals& totals,
                     double kernel_seconds) {
  constexpr size_t kFigures = 4;
  Ranks& ranks = session.ranks();
  std::vector<std::array<double, kFigures>> all(ranks.size);
  TimedStep own;
  double agreeing = 0;
  for (const FinishedStep& step : steps) {
    own = {own.seconds + step.seconds, own.units + step.own_units};
    agreeing += step.agreement_seconds;
  }
  agreeing = std::clamp(own.seconds - totals.exposed_seconds - kernel_seconds, 0.0, agreeing);
  all[ranks.rank] = {own.units, own.seconds, totals.seconds + agreeing, totals.exposed_seconds + agreeing};
  ranks.sum({all[0].data(), all.size() * kFigures});

  const auto count = static_cast<double>(steps.size());
  communication.seconds = communication.exposed_seconds = 0;
  for (int rank = 0; rank < ranks.size; ++rank) {
    const auto& [units, seconds, busy, exposed] = all[rank];
    communication.ranks.push_back(
        {session.configuration().hosts[rank], units / seconds, (seconds - exposed) / count, exposed / count});
    *communication.seconds += std::max(busy, exposed) / count / ranks.size;
    *communication.exposed_seconds += exposed / count / ranks.size;
  }
  communication.slowest_rank = static_cast<int>(
      std::ranges::max_element(communication.ranks, {}, &Communication::Rank::compute_seconds) -
      communication.ranks.begin());
}

void add_schedule(Communication& communication, const Profile& profile, int64_t steps, double units_a_step) {
  const int ranks = static_cast<int>(communication.ranks.size());
  StepSchedule schedule{units_a_step / ranks,
                        communication.ranks[communication.slowest_rank].compute_seconds};
  const size_t count = profile.exchanges.size() / steps;
  if (count == 0) return;
  // The update after the last exchange takes as long in the first step as in the last.
  const double first_step = profile.exchanges[count - 1].needed_seconds + profile.working_seconds -
                            profile.exchanges.back().needed_seconds;
  const double stretch = schedule.working_seconds / first_step;
  communication.bytes_sent = 0;
  for (const Profile::Exchange& one : std::span(profile.exchanges).first(count)) {
    schedule.exchanges.push_back(
        {one.sums, one.bytes, one.ready_seconds * stretch, one.needed_seconds * stretch});
    *communication.bytes_sent += one.bytes * traffic_factor(ranks, one.sums);
  }
  communication.schedule = schedule;
}

double time_all_reduce(Device& device, Communicator& communicator, Ranks& ranks, const TensorType& type,
                       double budget_seconds) {
  constexpr size_t kLeastRuns = 3, kMostRuns = 200;
  const Buffer values =
      device.allocator().allocate({type.bytes(), Space::device, Category::communication, "probe"});
  device.fill(values.get(), 0, type.bytes());
  std::vector<double> times;
  double spent = 0;
  while (times.size() < kLeastRuns || (times.size() < kMostRuns && spent < budget_seconds)) {
    const Stopwatch watch;
    communicator.start(device, 0, {type.dtype, {{values.get(), type.count()}}});
    communicator.finish(device, 0);
    device.synchronize();
    ranks.sum({&times.emplace_back(watch.seconds() / ranks.size), 1});
    spent += times.back();
  }
  return quantile(times, 0.5);
}

Link measure_link(const Session& session) {
  constexpr double kBudgetSeconds = 0.1;
  // On a slow link, one lost packet would be much of a shorter message's time.
  constexpr double kLongEnoughSeconds = 1;
  constexpr int64_t kLeastCount = 1 << 16, kMostCount = 1 << 22;
  const int ranks = session.ranks().size;
  const auto seconds_for = [&](int64_t count) {
    return time_all_reduce(session.device(), *session.runtime().options().communicator, session.ranks(),
                           {DType::f32, {count}}, kBudgetSeconds);
  };
  const double tiny = seconds_for(ranks);
  int64_t count = kLeastCount;
  double large = seconds_for(count);
  while (count < kMostCount && large < kLongEnoughSeconds) large = seconds_for(count *= 4);
  return {"measured link", tiny / message_rounds(ranks),
          traffic_factor(ranks) * static_cast<double>(count * size_of(DType::f32)) /
              std::max(large - tiny, large / 2)};
}

}  // namespace tally
