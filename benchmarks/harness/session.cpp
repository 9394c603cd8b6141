#include "benchmarks/harness/session.h"

#include <algorithm>
#include <cmath>

#include "engine/core/stopwatch.h"
#include "engine/nn/safetensors.h"
#include "engine/runtime/variables.h"

namespace tally {
namespace {

WorkloadOptions options_for(const Configuration& configuration, const Model& model,
                            const DeviceInfo& device) {
  const Replication& replication = configuration.runtime.replication;
  WorkloadOptions options{
      .batch_size =
          configuration.batch_size.value_or(device.is_host ? model.cpu_batch_size : model.gpu_batch_size),
      .data = configuration.data,
      .seed = configuration.seed,
      .settings = model.settings,
      .epochs = configuration.epochs,
      .shard = {replication.rank, replication.ranks, replication.accumulation, configuration.first_step},
      .ranks = configuration.ranks};
  if (configuration.threads > 0) {
    options.loader_threads = configuration.threads;
  } else if (device.is_host) {
    options.loader_threads = std::min(options.loader_threads, device.threads);
  }
  for (const std::string& assignment : configuration.settings) options.settings.assign(assignment);
  return options;
}

int64_t most_of_any_rank(Ranks& ranks, int64_t own) {
  std::vector<double> all(ranks.size);
  all[ranks.rank] = static_cast<double>(own);
  ranks.sum(all);
  return ranks.size == 1 ? own : std::llround(std::ranges::max(all));
}

}  // namespace

int64_t default_memory_limit(Device& device) { return device.memory_status().free_bytes / 10 * 9; }

int64_t largest_size_within(int64_t limit, const std::function<int64_t(int64_t)>& bytes_for) {
  struct Probe {
    int64_t size, bytes;
  };
  Probe fits{1, bytes_for(1)};
  if (fits.bytes > limit) return 0;
  int64_t too_large = kLargestBatchSize + 1;

  // A probe plans a whole model, so few are wanted. Memory is nearly linear in the size, and the line
  // through the last two probes comes close. Halving takes over if that does not settle it soon.
  constexpr int kMostGuesses = 10;
  constexpr int64_t kMostGrowth = 64;
  Probe last = fits;
  int64_t next = kMostGrowth;
  for (int probes = 1; fits.size + 1 < too_large; ++probes) {
    next = std::clamp(next, fits.size + 1, std::min(too_large - 1, fits.size * kMostGrowth));
    const Probe probe{next, bytes_for(next)};
    if (probe.bytes <= limit) {
      fits = probe;
    } else {
      too_large = probe.size;
    }
    const double slope =
        static_cast<double>(probe.bytes - last.bytes) / static_cast<double>(probe.size - last.size);
    next = probes < kMostGuesses && slope >= 1
               ? probe.size + std::llround(std::floor(static_cast<double>(limit - probe.bytes) / slope))
               : (fits.size + too_large) / 2;
    last = probe;
  }
  return fits.size;
}

Session::Session(Device& device, Configuration configuration, Purpose purpose)
    : device_(device),
      configuration_(std::move(configuration)),
      purpose_(purpose),
      model_(find_model(configuration_.model)),
      options_(options_for(configuration_, model_, device.info())),
      memory_limit_(configuration_.memory_limit.value_or(default_memory_limit(device))) {
  const Stopwatch setting_up;
  options_.trains = purpose == Purpose::steps || purpose == Purpose::training;
  if (purpose == Purpose::inference) configuration_.runtime.frozen_weights = configuration_.runtime.optimize;
  if (configuration_.largest_batch) options_.batch_size = std::max<int64_t>(largest_batch_size(), 1);
  planned_ = plan(options_.batch_size);
  if (!fits() && options_.trains) recompute_to_fit();
  setup_seconds_ = setting_up.seconds();
}

std::vector<Program*> Session::Planned::programs() const {
  if (trains) return workload->training_programs();
  return inference ? inference->programs : std::vector<Program*>();
}

Session::Planned Session::plan(int64_t batch_size, std::optional<int64_t> arena_limit) const {
  RuntimeOptions runtime = configuration_.runtime;
  runtime.arena_limit = arena_limit.value_or(runtime.arena_limit);
  WorkloadOptions options = options_;
  options.batch_size = batch_size;
  Planned planned{.runtime = std::make_unique<Runtime>(device_, runtime), .trains = options.trains};
  Workload& workload = *(planned.workload = model_.make(*planned.runtime, options));

  // First, since they may enlarge the arena.
  if (purpose_ == Purpose::inference) planned.inference = workload.plan_inference();
  int64_t bytes =
      purpose_ == Purpose::training || purpose_ == Purpose::scoring ? workload.plan_evaluation() : 0;
  if (const std::vector<Program*> programs = planned.programs(); !programs.empty()) {
    bytes += planned.runtime->bytes_to_reserve(*programs[0], programs);
    if (const auto workers = workload.worker_memory()) bytes += workers->extra_bytes;
  } else {
    bytes += planned.runtime->working_bytes();
    for (const Variable* weight : workload.parameters().saved())
      bytes += weight->type.bytes() * (runtime.frozen_weights ? 2 : 1);
  }
  planned.bytes = most_of_any_rank(ranks(), bytes);
  return planned;
}

void Session::recompute_to_fit() {
  // No cut of a network's activations saves more than this, so a batch far too large is refused at once.
  constexpr int64_t kMostSaving = 16;
  const int64_t arena_limit = runtime().arena_bytes() - (planned_.bytes - memory_limit_);
  if (most_of_any_rank(ranks(), arena_limit < runtime().arena_bytes() / kMostSaving ? 1 : 0) == 1) return;
  Planned leaner = plan(options_.batch_size, arena_limit);
  recomputing_ = {planned_.bytes, leaner.bytes,
                  leaner.workload->most_flops_a_step().executed - workload().most_flops_a_step().executed};
  if (leaner.bytes <= memory_limit_) std::swap(planned_, leaner);
}

int64_t Session::largest_batch_size() const {
  const auto bytes_for = [&](int64_t batch_size) { return plan(batch_size).bytes; };
  // Batch norm may refuse a batch of one, so that is planned only if two do not fit.
  const int64_t for_two = bytes_for(2);
  if (for_two > memory_limit_) return bytes_for(1) <= memory_limit_ ? 1 : 0;
  return largest_size_within(memory_limit_,
                             [&](int64_t size) { return size <= 2 ? for_two : bytes_for(size); });
}

void Session::load_weights() const {
  if (!configuration_.weights) return workload().calibrate(device_);
  Metadata stored;
  HostTensors weights = read_safetensors(*configuration_.weights, &stored);
  // All else in a checkpoint has a slash in its name.
  if (stored.contains("run"))
    std::erase_if(weights, [](const auto& named) { return named.first.contains('/'); });
  workload().load_weights(device_, weights);
  // Files from elsewhere say nothing of their data.
  for (const auto& [name, value] : workload().data_fingerprints()) {
    require(!stored.contains(name) || stored[name] == value,
            "{} was trained with another {}; use the data and settings of that run",
            configuration_.weights->string(), name);
  }
}

void Session::share_statistics() const {
  if (ranks().size == 1) return;
  const ParameterStore& store = workload().parameters();
  std::vector<Variable*> statistics = store.saved();
  std::erase_if(statistics,
                [&](Variable* variable) { return std::ranges::contains(store.weights(), variable); });
  std::string bytes;
  for (Variable* statistic : statistics) {
    const HostTensor values = read_variable(device_, *statistic);
    bytes.append(values.elements<char>().data(), values.bytes.size());
  }
  ranks().broadcast(bytes, 0);
  std::string_view left = bytes;
  for (Variable* statistic : statistics) {
    HostTensor values(statistic->type);
    left.remove_prefix(left.copy(values.elements<char>().data(), values.bytes.size()));
    write_variable(device_, *statistic, values);
  }
}

void Session::prepare() {
  load_weights();  // Before tuning, so that a bad file is refused at once.
  share_statistics();
  const int64_t allocations = device_.allocator().allocation_count();
  if (ranks().is_first()) std::ranges::for_each(programs(), &Program::choose_kernels);
  tuned_ = device_.allocator().allocation_count() > allocations;
  std::string choices = runtime().tuner().choices();
  ranks().broadcast(choices, 0);
  runtime().tuner().adopt(choices);

  std::ranges::for_each(programs(), &Program::prepare);
  device_.synchronize();
  if (purpose_ == Purpose::inference) drop_unused_weights();
  ranks().wait_for_all();
}

/// Those whose folded or packed forms have taken their place.
void Session::drop_unused_weights() const {
  std::set<Variable*> used;
  for (const Program* program : programs()) used.merge(variables_of(*program));
  for (Variable* weight : workload().parameters().saved()) {
    if (used.contains(weight)) continue;
    weight->storage.reset();
    weight->initializer = [weight](int64_t, std::span<double>) {
      fail("'{}' was dropped once it was folded", weight->name);
    };
  }
}

}  // namespace tally
