#pragma once

#include <span>
#include <vector>

#include "engine/ops/convolution.h"
#include "engine/runtime/variant.h"

// The inner loop of convolutions to few channels. Nothing is packed for it.

namespace tally::cpu {

inline constexpr int64_t kStripWidth = 16;

/// The offset of each row.
using RowTable = std::span<const int64_t>;
std::vector<int64_t> even_rows(int64_t count, int64_t stride);

/// sums[row][16] += left[row][k] * right[k][16]
struct StripProduct {
  const float* left;
  RowTable left_rows;
  /// Along k, a row of `left` is `runs` runs of `length` elements.
  int64_t runs, run_stride, length, step;
  const float* right;
  int64_t right_stride;
  float* sums;
  RowTable sum_rows;
  /// False overwrites the sums.
  bool adds = true;
};
void multiply_strip(const StripProduct& product);

/// Whether a convolution is unpadded, small, and has whole strips of channels and of a patch's rows.
bool is_narrow(const Node& node, const KernelContext& context);

}  // namespace tally::cpu
