#pragma once

#include <cuda.h>

#include "engine/ops/matmul.h"
#include "kernels/cuda/runtime/cuda_device.h"

// The host's side of step_product.cuh.

namespace tally::cuda::step_product {

/// A block's tile is this long in rows, in columns, and in the depth of one stage.
inline constexpr int kTile = 64;
inline constexpr int kMostTerms = 4;

/// The depth of all terms is cut into chunks of kTile, which the blocks of a cluster take in turns.
struct Arguments {
  CUtensorMap a[kMostTerms], b[kMostTerms];
  int chunk_ends[kMostTerms];
  int chunks;
  /// The chunks before this have both operands ready before the previous kernel ends.
  int settled_chunks;
  bool weights_settled;
  int splits, column_tiles, rows;
};

/// How a product is spread over the GPU.
class Schedule {
 public:
  /// With `column_groups` above 1, a tile takes the same few columns from each group: the gates of some
  /// units.
  Schedule(const Node& node, int first_input, int column_groups, const KernelContext& context);

  static bool supports(const Node& node, int first_input, const KernelContext& context);
  /// The configurations are the numbers of blocks that share a tile, the likely best first.
  static std::vector<int> split_choices(const Node& node, int first_input, const KernelContext& context);

  const MatmulDimensions& dimensions() const { return dimensions_; }
  int64_t blocks() const;
  Arguments arguments(const Operands& operands, const Queue& queue) const;

 private:
  MatmulDimensions dimensions_;
  int first_input_, column_groups_, splits_;
  bool transpose_b_;
};

}  // namespace tally::cuda::step_product
