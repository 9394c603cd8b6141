#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <utility>

// What a kernel's thread can ask of the grid that runs it.

/// Of the thread that is running.
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace simulated {

void* dynamic_shared_memory();
/// Marks the block as one that has waited for the previous kernel.
void note_wait();

/// Waits for the block's threads, which must all be at this line, and gives how many of them voted.
int meet_block(bool vote, int line);

struct Exchange {
  /// What the source lane gave; all ones if it took no part.
  uint64_t bits;
  /// The lanes that gave anything but zero.
  unsigned ballot;
};
/// Waits for the lanes of the mask.
Exchange meet_warp(unsigned mask, uint64_t bits, unsigned source_lane);

/// Lets other threads and blocks run. Static shared memory does not survive it.
void sleep();

/// Tells the grid that a thread which goes back to sleep has done something that others may be waiting for.
void note_progress();

/// Ends the launch with an error.
[[noreturn]] void fault(const char* reason);

/// A kernel and the way to call it on the addresses of its arguments.
struct Call {
  const void* kernel = nullptr;
  void (*enter)(const void* kernel, void** arguments) = nullptr;

  Call() = default;
  template <class... Parameters>
  explicit Call(void (*function)(Parameters...))
      : kernel(reinterpret_cast<const void*>(function)), enter([](const void* erased, void** arguments) {
          [&]<size_t... At>(std::index_sequence<At...>) {
            reinterpret_cast<void (*)(Parameters...)>(erased)(*static_cast<Parameters*>(arguments[At])...);
          }(std::index_sequence_for<Parameters...>());
        }) {}

  const void* self() const { return this; }
};

}  // namespace simulated
