#include "benchmarks/harness/session.h"

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/idle_variables.h"
#include "engine/nn/safetensors.h"

namespace tally {
namespace {

/// The rest is for libraries, for tuning and for other processes.
constexpr double kUsableShareOfFreeMemory = 0.9;

int64_t most_bytes_to_reserve(const Runtime& runtime, Workload& workload, Session::Evaluation evaluation) {
  // First, since it may enlarge the arena.
  const int64_t evaluation_state =
      evaluation == Session::Evaluation::planned ? workload.plan_evaluation() : 0;
  int64_t bytes = 0;
  for (const ProgramAmongOthers& program : with_idle_variables(workload.training_programs())) {
    bytes = std::max(bytes, program.bytes_to_reserve(runtime));
  }
  if (const auto workers = workload.worker_memory()) bytes += workers->extra_bytes;
  return bytes + evaluation_state;
}

}  // namespace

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

Session::Session(Device& device, Configuration configuration, Evaluation evaluation)
    : device_(device),
      configuration_(std::move(configuration)),
      evaluation_(evaluation),
      model_(find_model(configuration_.model)),
      options_{configuration_.batch_size.value_or(device.info().is_host ? model_.cpu_batch_size
                                                                        : model_.gpu_batch_size),
               configuration_.data, configuration_.seed, model_.settings},
      memory_limit_(configuration_.memory_limit.value_or(
          std::llround(kUsableShareOfFreeMemory * static_cast<double>(device.memory_status().free_bytes)))),
      runtime_(std::make_unique<Runtime>(device, configuration_.runtime)) {
  for (const std::string& assignment : configuration_.settings) options_.settings.assign(assignment);
  if (configuration_.largest_batch) options_.batch_size = std::max<int64_t>(largest_batch_size(), 1);
  workload_ = model_.make(*runtime_, options_);
}

int64_t Session::bytes_to_reserve() const {
  return most_bytes_to_reserve(*runtime_, *workload_, evaluation_);
}

int64_t Session::largest_batch_size() const {
  const auto bytes_for = [&](int64_t batch_size) {
    WorkloadOptions options = options_;
    options.batch_size = batch_size;
    Runtime runtime(device_, configuration_.runtime);
    return most_bytes_to_reserve(runtime, *model_.make(runtime, options), evaluation_);
  };
  // Batch norm may refuse a batch of one, so that is planned only if two do not fit.
  const int64_t for_two = bytes_for(2);
  if (for_two > memory_limit_) return bytes_for(1) <= memory_limit_ ? 1 : 0;
  return largest_size_within(memory_limit_,
                             [&](int64_t size) { return size <= 2 ? for_two : bytes_for(size); });
}

void Session::load_weights() const {
  if (!configuration_.weights) return workload_->calibrate(device_);
  Metadata stored;
  const HostTensors weights = read_safetensors(*configuration_.weights, &stored);
  workload_->load_weights(device_, weights);
  // Files from elsewhere say nothing of their data.
  for (const auto& [name, value] : workload_->data_fingerprints()) {
    require(!stored.contains(name) || stored[name] == value,
            "{} was trained with another {}; use the data and settings of that run",
            configuration_.weights->string(), name);
  }
}

void Session::prepare() {
  load_weights();  // Before tuning, so that a bad file is refused at once.
  const std::vector<Program*> programs = workload_->training_programs();
  const int64_t allocations = device_.allocator().allocation_count();
  for (Program* program : programs) program->choose_kernels();
  tuned_ = device_.allocator().allocation_count() > allocations;
  for (Program* program : programs) program->prepare();
  device_.synchronize();
}

}  // namespace tally
