#include "benchmarks/harness/ranks/cluster.h"

#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>

#include "benchmarks/harness/ranks/launch.h"
#include "benchmarks/harness/session.h"
#include "engine/runtime/backends.h"
#include "kernels/cpu/device/system.h"

namespace tally {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Containers have names of their own, but share their machine's cores and memory.
std::string machine_name() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot.empty() ? host_name() : boot;
}

std::vector<int> allowed_cores() {
  cpu_set_t mask;
  require(sched_getaffinity(0, sizeof(mask), &mask) == 0, "cannot count the cores");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

/// Among the ranks that give the same text.
struct Standing {
  int place, count;
};
Standing standing_by(Ranks& ranks, const std::string& own) {
  const std::vector<std::string> all = ranks.gather(own);
  return {static_cast<int>(std::count(all.begin(), all.begin() + ranks.rank, own)),
          static_cast<int>(std::ranges::count(all, own))};
}

}  // namespace

std::vector<int> share_of_cores(const std::vector<int>& allowed, int place, int sharers) {
  // Equal shares, since the slowest rank sets the pace.
  const int64_t each = std::ssize(allowed) / sharers;
  if (each == 0) return allowed;
  return {allowed.begin() + place * each, allowed.begin() + (place + 1) * each};
}

std::string describe_topology(const std::vector<std::string>& hosts) {
  std::map<std::string, int> counts;
  for (const std::string& host : hosts) ++counts[host];
  const auto [least, most] = std::ranges::minmax(counts | std::views::values);
  return fmt::format("{} node{} x {}{}", counts.size(), counts.size() == 1 ? "" : "s", least,
                     least == most ? "" : fmt::format(" to {}", most));
}

Cluster::Cluster(Configuration configuration) : configuration_(std::move(configuration)) {
  const std::optional<int> started = launched_ranks();
  if (!started) return;
  Replication& replication = configuration_.runtime.replication;
  require<UsageError>(!replication.exchanges || replication.ranks == *started,
                      "--ranks is {}, but {} were started", replication.ranks, *started);
  joined_ = join_ranks();
  require<UsageError>(joined_->size == *started,
                      "{} ranks were started, but they have not found each other; with srun, pass --mpi=pmix",
                      *started);
  configuration_.ranks = joined_.get();
  replication.exchanges = true;
  replication.rank = joined_->rank;
  replication.ranks = joined_->size;
}

int Cluster::take_share_of_cores() {
  const Standing on_machine = standing_by(ranks(), machine_name());
  configuration_.is_first_on_machine = on_machine.place == 0;
  // A launcher binds ranks to cores of their own, or several to one socket, or not at all.
  const std::vector<int> allowed = allowed_cores();
  const auto [place, sharers] = standing_by(ranks(), fmt::format("{} {}", machine_name(), allowed));
  int threads = static_cast<int>(allowed.size()) / sharers;
  if (configuration_.threads <= threads) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const int core : share_of_cores(allowed, place, sharers)) CPU_SET(core, &mask);
    sched_setaffinity(0, sizeof(mask), &mask);
  }
  if (const std::optional<int> quota = cpu::System().core_quota())
    threads = std::min(threads, *quota / on_machine.count);
  if (threads == 0 && on_machine.place == 0)
    fmt::print(stderr, "{} has more ranks than cores, so they take turns.\n", host_name());
  if (configuration_.threads == 0) configuration_.threads = std::max(threads, 1);
  return on_machine.count;
}

int Cluster::ranks_before_on_these_gpus() const {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::string gpus = host_name() + ' ' + (visible != nullptr ? visible : "");
  // Slurm can hide the others' GPUs from a task, and then numbers each task's own from 0.
  for (int gpu = 0; std::filesystem::exists(fmt::format("/dev/nvidia{}", gpu)); ++gpu)
    gpus += std::ifstream(fmt::format("/dev/nvidia{}", gpu)) ? 'y' : 'n';
  return standing_by(ranks(), gpus).place;
}

Device& Cluster::open() {
  configuration_.hosts = ranks().gather(host_name());
  const int on_machine = ranks().size > 1 ? take_share_of_cores() : 1;
  device_ = open_device(configuration_.device, configuration_.threads, ranks_before_on_these_gpus());
  require<UsageError>(standing_by(ranks(), device_->info().backend).count == ranks().size,
                      "only some ranks have a GPU; start one a GPU, or pass --device cpu");

  if (!configuration_.memory_limit && ranks().size > 1) {
    const int64_t own = default_memory_limit(*device_) / (device_->info().is_host ? on_machine : 1);
    configuration_.memory_limit = own;
    for (const std::string& other : ranks().gather(std::to_string(own))) {
      configuration_.memory_limit = std::min<int64_t>(*configuration_.memory_limit, std::stoll(other));
    }
  }
  if (configuration_.runtime.replication.exchanges && configuration_.framework == Framework::tally) {
    communicator_ = open_communicator(*device_, ranks());
    configuration_.runtime.communicator = communicator_.get();
  }
  return *device_;
}

bool Cluster::settle(bool failed) {
  if (failed) {
    communicator_.reset();
    failed_alone_ = !ranks().all_have_failed();
  } else {
    ranks().wait_for_all();
  }
  return failed_alone_ || ranks().is_first();
}

}  // namespace tally
