#pragma once

#include <array>

#include "engine/runtime/device.h"
#include "kernels/cuda/runtime/status.h"

namespace tally::cuda {

inline constexpr int kBlockThreads = 256;

struct LaunchShape {
  int64_t blocks;
  int threads = kBlockThreads;
  int shared_bytes = 0;
  /// 0 for a kernel that uses no cluster.
  int cluster_blocks = 0;
};

/// One thread for each of `count` items.
inline LaunchShape threads_for(int64_t count) { return {ceil_div(count, kBlockThreads)}; }

/// The device's streams, one a lane. On Hopper it lets each of our kernels start while the one before is
/// still running; see wait_for_previous_kernel.
class Queue {
 public:
  explicit Queue(bool can_overlap) : can_overlap_(can_overlap) {
    for (int lane = 0; lane < kLaneCount; ++lane) lanes_.at(lane).stream = create_stream(lane == kSlowLane);
  }

  /// For all that follows. Only a capture leaves the first lane.
  void switch_to(int lane) { lane_ = lane; }

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), const LaunchShape& shape,
              std::type_identity_t<Parameters>... arguments) {
    std::array<void*, sizeof...(Parameters)> addresses{&arguments...};
    launch(reinterpret_cast<const void*>(kernel), shape, addresses.data());
  }
  void launch(const void* kernel, const LaunchShape& shape, void** arguments);

  /// The stream, for a library's kernel or for anything that is not a kernel.
  cudaStream_t for_library() { return note(Last::library_kernel); }
  cudaStream_t for_other_work() { return note(Last::other); }
  /// For calls that enqueue nothing.
  cudaStream_t stream() const { return lanes_.at(lane_).stream.get(); }

  /// Whether the next kernel may read this input before it waits. Never after a library's kernel, which
  /// does not promise that only two overlap.
  bool is_settled(const Operands& operands, size_t input) const {
    return lanes_.at(lane_).last == Last::own_kernel && operands.settled[input];
  }

 private:
  enum class Last : uint8_t { other, library_kernel, own_kernel };

  cudaStream_t note(Last work) {
    lanes_.at(lane_).last = work;
    return stream();
  }

  struct Lane {
    OwnedStream stream;
    Last last = Last::other;
  };

  std::array<Lane, kLaneCount> lanes_;
  int lane_ = 0;
  bool can_overlap_;
};

/// Lets a kernel ask for this much shared memory, and share a multiprocessor with others that do.
void allow_shared_memory(const void* kernel, int bytes);

}  // namespace tally::cuda
