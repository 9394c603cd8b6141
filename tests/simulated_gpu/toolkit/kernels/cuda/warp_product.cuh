#pragma once

// In place of the PTX.

namespace tally::cuda {

inline void multiply_packs(float (&sums)[4], const uint4& upper, const uint4& lower, const uint4& b) {
  static Pack<Bf16, 8> given[3][kWarp];
  const unsigned lane = simulated::lane();
  std::memcpy(&given[0][lane], &upper, sizeof upper);
  std::memcpy(&given[1][lane], &lower, sizeof lower);
  std::memcpy(&given[2][lane], &b, sizeof b);
  __syncwarp();
  for (int sum = 0; sum < 4; ++sum) {
    for (int deep = 0; deep < 32; ++deep)
      sums[sum] += given[sum / 2][lane / 4 * 4 + deep / 8][deep % 8] *
                   given[2][(lane % 4 * 2 + sum % 2) * 4 + deep / 8][deep % 8];
  }
  __syncwarp();
}

inline uint4 load_latest(const void* address) {
  const auto pack = load<8>(static_cast<const Bf16*>(address));
  if (std::ranges::count(pack.at, 0xffff, &Bf16::bits) > 0) simulated::sleep();
  return *static_cast<const uint4*>(address);
}

}  // namespace tally::cuda
