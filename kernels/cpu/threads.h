#pragma once

#include <cstdint>

#include "engine/runtime/variant.h"

namespace tally::cpu {

/// The threads that one kernel uses: all of the device's, or just the caller when the work is small.
/// Nothing between, since OpenMP ends and starts threads whenever a team changes its size.
class Team {
 public:
  explicit Team(int size) : size_(size) {}
  /// For a kernel whose time goes with the bytes that it moves or the operations that it counts.
  Team(const Node& node, const KernelContext& context);

  int size() const { return size_; }

  /// Calls `body(begin, end)` on each thread with its even share of [0, count), and waits for all.
  /// On x86, results below the normal floats become zero: each would cost up to a hundred cycles.
  template <class Body>
  void share(int64_t count, const Body& body) const {
    run(count, &body, [](const void* erased, int64_t begin, int64_t end) {
      (*static_cast<const Body*>(erased))(begin, end);
    });
  }

  void copy(void* destination, const void* source, int64_t bytes) const;
  void fill(void* destination, uint8_t value, int64_t bytes) const;

 private:
  void run(int64_t count, const void* body, void (*call)(const void*, int64_t, int64_t)) const;

  int size_;
};

/// Where part `index` starts when `count` items are cut into `parts` that differ by one item at most.
constexpr int64_t part_start(int64_t count, int64_t parts, int64_t index) { return count * index / parts; }

}  // namespace tally::cpu
