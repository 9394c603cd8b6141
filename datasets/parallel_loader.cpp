#include "datasets/parallel_loader.h"

#include <sched.h>

namespace tally {

int default_loader_threads() {
  constexpr int kMostThreads = 16;
  cpu_set_t cores;
  // It fails only on a machine with more cores than the set has room for.
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return kMostThreads;
  return std::min(CPU_COUNT(&cores), kMostThreads);
}

}  // namespace tally
