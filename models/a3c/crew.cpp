#include "models/a3c/crew.h"

#include <algorithm>

#include "engine/core/stopwatch.h"
#include "engine/ops/leaves.h"
#include "engine/runtime/variables.h"

namespace tally {

struct Crew::Member {
  Member(Device& device, const RuntimeOptions& options, const Optimizer& optimizer, const Recipe& recipe,
         Random random, std::mutex& weights_lock)
      : runtime(device, options),
        network(copy, recipe.game.actions),
        worker(runtime, copy, network, optimizer, recipe, random, &weights_lock) {}

  ParameterStore copy{0};
  Runtime runtime;
  ActorCritic network;
  Worker worker;
};

Crew::Crew(Runtime& runtime, const std::vector<std::unique_ptr<Device>>& devices,
           const ParameterStore& shared, const Optimizer& optimizer, const Recipe& recipe, Random random,
           Inputs inputs)
    : runtime_(runtime), shared_(shared), inputs_(std::move(inputs)) {
  members_.reserve(devices.size());
  for (const auto& device : devices) {
    members_.push_back(std::make_unique<Member>(*device, runtime.options(), optimizer, recipe,
                                                random.fork(members_.size()), weights_lock_));
  }
}

Crew::~Crew() { pause(); }

std::vector<Program*> Crew::programs() const {
  std::vector<Program*> programs;
  programs.reserve(members_.size());
  for (const auto& member : members_) programs.push_back(&member->worker.program().whole());
  return programs;
}

WorkerMemory Crew::memory() const {
  const Member& first = *members_[0];
  const Program& program = first.worker.program().whole();
  const int64_t count = std::ssize(members_);

  // The workers are alike, so they hold `count` times what one does, but for the variables that they share.
  WorkerMemory memory{first.runtime.ledger(program), count * first.runtime.bytes_to_reserve(program)};
  MemoryLedger& ledger = memory.ledger;
  ledger.timeline.push_back(ledger.at_peak);
  ledger.peak_bytes *= count;
  for (auto& [layer, bytes] : ledger.at_peak_by_layer) bytes *= count;
  for (BytesByCategory& moment : ledger.timeline) {
    for (int64_t& bytes : moment) bytes *= count;
  }
  for (const Node* node : program.plan().graph.live_nodes()) {
    if (!node->is(kVariable)) continue;
    const Variable& variable = *node->as<VariableAttributes>().variable;
    const bool is_shared = !std::ranges::contains(first.copy.weights(), &variable);
    memory.extra_bytes -= count * round_up(variable.type.bytes(), kBlockAlignment);
    const int64_t repeats = is_shared ? (count - 1) * variable.type.bytes() : 0;
    ledger.peak_bytes -= repeats;
    ledger.at_peak_by_layer[variable.layer()] -= repeats;
    for (BytesByCategory& moment : ledger.timeline)
      moment.at(static_cast<size_t>(variable.category)) -= repeats;
  }
  ledger.at_peak = ledger.timeline.back();
  ledger.timeline.pop_back();

  for (const auto& member : members_) memory.devices.push_back(&member->runtime.device());
  return memory;
}

Workload::Step Crew::step(bool look_ahead) {
  if (threads_.empty()) start();
  if (runtime_.options().replication.exchanges) {
    // Every rank must make the same number of updates, so none runs ahead, and all workers are at rest here.
    look_ahead = false;
    for (const auto& member : members_) member->runtime.part = runtime_.part;
  }
  if (runtime_.profile != nullptr) return profiled_step();
  const int64_t count = std::ssize(members_);
  std::unique_lock lock(lock_);
  allowed_ = reported_ + (look_ahead ? 2 : 1) * count;
  changed_.notify_all();
  changed_.wait(lock, [&] { return failure_ || std::ssize(finished_) >= count; });
  if (failure_) std::rethrow_exception(failure_);
  const std::vector rollouts(finished_.begin(), finished_.begin() + count);
  finished_.erase(finished_.begin(), finished_.begin() + count);
  reported_ += count;
  return combined(rollouts);
}

void Crew::pause() {
  std::unique_lock lock(lock_);
  allowed_ = started_;
  changed_.wait(lock, [&] { return running_ == 0; });
}

void Crew::start() {
  // Here, since tuning wants the machine to itself, and the shared variables must be allocated only once.
  for (const auto& member : members_) {
    member->worker.program().whole().choose_kernels();
    for (const auto& stage : member->worker.program().stages()) stage->prepare();
    member->runtime.device().synchronize();
  }
  for (const auto& member : members_) {
    threads_.emplace_back([this, &one = *member](const std::stop_token& stop) { work(one, stop); });
  }
}

void Crew::work(Member& member, const std::stop_token& stop) {
  std::unique_lock lock(lock_);
  while (changed_.wait(lock, stop, [&] { return started_ < allowed_ && !failure_; })) {
    const int64_t number = started_++;
    ++running_;
    lock.unlock();
    try {
      member.runtime.device().synchronize();  // Also makes its GPU this thread's.
      const Workload::Step rollout = run_rollout(member, number);
      lock.lock();
      finished_.push_back(rollout);
    } catch (...) {
      if (!lock) lock.lock();
      failure_ = std::current_exception();
    }
    --running_;
    changed_.notify_all();
  }
}

Workload::Step Crew::run_rollout(Member& member, int64_t number) {
  const HostTensors given = inputs_(number);
  Device& device = member.runtime.device();
  {
    const std::scoped_lock lock(weights_lock_);
    for (size_t index = 0; index < shared_.weights().size(); ++index) {
      Variable& weight = *shared_.weights()[index];
      device.copy(address_of(device, *member.copy.weights()[index]), address_of(device, weight),
                  weight.type.bytes());
    }
    device.synchronize();
  }
  return member.worker.run(given);
}

// A profile, and a GPU's tracer, follow one run at a time, so here the workers take turns on this thread.
Workload::Step Crew::profiled_step() {
  const Stopwatch waiting;
  pause();
  const double waited = waiting.seconds();
  const std::scoped_lock lock(lock_);
  std::vector<Workload::Step> rollouts;
  rollouts.reserve(members_.size());
  for (const auto& member : members_) {
    member->runtime.profile = runtime_.profile;
    rollouts.push_back(run_rollout(*member, started_++));
    member->runtime.profile = nullptr;
    ++reported_;
  }
  Workload::Step step = combined(rollouts);
  step.data_seconds = waited + step.data_seconds * static_cast<double>(members_.size());
  return step;
}

Workload::Step Crew::combined(const std::vector<Workload::Step>& rollouts) const {
  const auto count = static_cast<double>(members_.size());
  Workload::Step step{0.0};
  for (const Workload::Step& rollout : rollouts) {
    std::get<double>(step.outcome) += rollout.loss() / count;
    step.flops = step.flops + rollout.flops;
    // The workers wait for their environments side by side.
    step.data_seconds += rollout.data_seconds / count;
  }
  return step;
}

}  // namespace tally
