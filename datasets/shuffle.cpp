#include "datasets/shuffle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/core/error.h"

namespace tally {

// A Feistel network permutes the numbers below a power of four; one past `count` goes through it again.
int64_t shuffled(const Random& random, int64_t position, int64_t count) {
  constexpr uint64_t kRounds = 8;
  // Narrower networks favour some orders.
  constexpr int kLeastHalfBits = 3;
  require(0 <= position && position < count, "no position {} among {} samples", position, count);
  const auto limit = static_cast<uint64_t>(count);
  const unsigned half = std::max(static_cast<int>(std::bit_width(limit - 1) + 1) / 2, kLeastHalfBits);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto value = static_cast<uint64_t>(position);
  do {
    uint64_t high = value >> half, low = value & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      high = std::exchange(low, high ^ (random.bits(low * kRounds + round) & mask));
    }
    value = high << half | low;
  } while (value >= limit);
  return static_cast<int64_t>(value);
}

}  // namespace tally
