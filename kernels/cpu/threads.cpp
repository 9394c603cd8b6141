#include "kernels/cpu/threads.h"

#include <omp.h>

#include <cstring>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "engine/graph/graph.h"

namespace tally::cpu {
namespace {

// Each takes one core a few microseconds, as waking a team does.
constexpr int64_t kLeastSharedBytes = 64 << 10;
constexpr double kLeastSharedFlops = 100e3;

template <class Work>
void flushing_subnormals(const Work& work) {
#ifdef __SSE__
  const unsigned before = _MM_GET_FLUSH_ZERO_MODE();
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  work();
  _MM_SET_FLUSH_ZERO_MODE(before);
#else
  work();
#endif
}

}  // namespace

Team::Team(const Node& node, const KernelContext& context)
    : size_(node.bytes() < kLeastSharedBytes && node.flops() < kLeastSharedFlops
                ? 1
                : context.device.info().threads) {}

void Team::run(int64_t count, const void* body, void (*call)(const void*, int64_t, int64_t)) const {
  const auto run_part = [&](int part, int parts) {
    const int64_t begin = part_start(count, parts, part);
    const int64_t end = part_start(count, parts, part + 1);
    if (begin < end) flushing_subnormals([&] { call(body, begin, end); });
  };
  if (size_ == 1 || count == 1) return run_part(0, 1);
#pragma omp parallel num_threads(size_)
  run_part(omp_get_thread_num(), omp_get_num_threads());
}

void Team::copy(void* destination, const void* source, int64_t bytes) const {
  Team(bytes < kLeastSharedBytes ? 1 : size_).share(bytes, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<std::byte*>(destination) + begin, static_cast<const std::byte*>(source) + begin,
                end - begin);
  });
}

void Team::fill(void* destination, uint8_t value, int64_t bytes) const {
  Team(bytes < kLeastSharedBytes ? 1 : size_).share(bytes, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<std::byte*>(destination) + begin, value, end - begin);
  });
}

}  // namespace tally::cpu
