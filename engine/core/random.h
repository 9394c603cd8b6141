#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace tally {

/// FNV-1a: the same on every machine and in every run, unlike std::hash.
constexpr uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3U;
  return hash;
}

/// Counter-based random numbers (SplitMix64). A draw depends on the seed, the forks taken and its
/// position, never on earlier draws, so threads, devices and padding change nothing.
class Random {
 public:
  constexpr explicit Random(uint64_t seed) : key_(mix(seed + kGoldenGamma)) {}

  /// An independent stream for one step, site or sample.
  constexpr Random fork(uint64_t label) const { return Random(key_ ^ mix(label + 1)); }
  constexpr Random fork(std::string_view label) const { return fork(stable_hash(label)); }

  constexpr uint64_t bits(uint64_t position) const { return mix(key_ + (position + 1) * kGoldenGamma); }

  /// In [0, 1).
  constexpr float uniform(uint64_t position) const {
    return static_cast<float>(static_cast<uint32_t>(bits(position) >> 40U)) * 0x1p-24F;
  }

  /// Standard normal, by the Box-Muller transform of one draw's two halves.
  float normal(uint64_t position) const {
    const uint64_t draw = bits(position);
    const float radius = static_cast<float>(static_cast<uint32_t>(draw >> 40U) + 1) * 0x1p-24F;
    const float turn = static_cast<float>(static_cast<uint32_t>(draw) >> 8U) * 0x1p-24F;
    return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
  }

  /// In [0, limit).
  constexpr int64_t below(uint64_t position, int64_t limit) const {
    return static_cast<int64_t>(bits(position) % static_cast<uint64_t>(limit));
  }

 private:
  static constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15U;

  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31U);
  }

  uint64_t key_;
};

}  // namespace tally
