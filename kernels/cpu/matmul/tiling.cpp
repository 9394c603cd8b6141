#include "kernels/cpu/matmul/tiling.h"

#include <unistd.h>

#include <limits>
#include <tuple>

namespace tally::cpu {
namespace {

/// Enough to repay packing the right-hand matrix again for the next block.
constexpr int64_t kMostPackedRows = 1024;
constexpr int64_t kMostPartialColumns = 512;
/// A weight's panels are read by only a few strips each, so a small group is fetched while the last computes.
constexpr int64_t kPrepackedGroupColumns = 64;

/// As many as fill a quarter of the second-level cache, which leaves room for the next group's source, the
/// rows that stream by, and a second thread on the core.
int64_t most_group_columns() {
  constexpr int64_t kUnit = 64;
  static const int64_t kCacheBytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return kUnit *
         std::clamp<int64_t>(kCacheBytes / 4 / (kUnit * kMostTileDepth * int64_t{sizeof(Word)}), 1, 4);
}

int64_t columns_a_part(const Tiling& tiling, int64_t parts) {
  return ceil_div(ceil_div(tiling.size.columns, tiling.kernel.width), parts) * tiling.kernel.width;
}

/// The cut into rectangles whose slowest thread is done first.
void choose_parts(Tiling& tiling) {
  // Fetching and packing one word takes about as long as this many multiply-adds.
  constexpr int64_t kWordCost = 16;
  const int64_t threads = tiling.team.size();
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t down = 1; down <= std::min(threads, tiling.size.rows); ++down) {
    const int64_t across = std::min(threads / down, ceil_div(tiling.size.columns, tiling.kernel.width));
    const int64_t rows = ceil_div(tiling.size.rows, down);
    const int64_t columns = columns_a_part(tiling, across);
    const int64_t cost = rows * columns + kWordCost * (rows + columns * ceil_div(rows, kMostPackedRows));
    if (cost < least) std::tie(least, tiling.row_parts, tiling.column_parts) = std::tie(cost, down, across);
  }
}

void cut_depth(Tiling& tiling) {
  const int64_t unit = kDepthMultiple * tiling.kernel.group;
  const bool is_words =
      !tiling.form.transpose_a && size_of(tiling.operand_dtype) * tiling.kernel.group == sizeof(Word);
  for (int term = 0; term < tiling.form.terms; ++term) {
    const int64_t depth = tiling.size.depths[term];
    const int64_t slices = ceil_div(depth, kMostTileDepth * tiling.kernel.group);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Span span = part_of({0, depth}, slices, slice, unit);
      const bool readable = is_words && depth % tiling.kernel.group == 0 && span.count % unit == 0;
      tiling.slices.push_back({term, span, !readable});
    }
  }
}

}  // namespace

Tiling::Tiling(const Node& matmul, const KernelContext& context)
    : form(matmul.as<MatmulAttributes>()),
      size(matmul_dimensions(matmul)),
      operand_dtype(matmul.inputs[0].dtype()),
      kernel(form.panels ? microkernel(form.panels->group) : best_microkernel(operand_dtype)),
      team(matmul, context) {
  choose_parts(*this);
  cut_depth(*this);

  const int64_t columns = columns_a_part(*this, column_parts);
  const bool has_partial = form.dtype != DType::f32 && slices.size() > 1;
  block_rows = round_up(std::min(kMostPackedRows, ceil_div(size.rows, row_parts)), kDepthMultiple);
  block_columns = has_partial ? std::min(kMostPartialColumns, columns) : columns;
  group_columns = form.panels ? kPrepackedGroupColumns : std::min(most_group_columns(), columns);

  const bool packs_left = std::ranges::any_of(slices, &Slice::packs_left);
  left_words = packs_left ? block_rows * kPackedRowStride : 0;
  right_words = form.panels ? 0 : kMostTileDepth * group_columns;
  partial_words = has_partial ? block_rows * block_columns : 0;
}

}  // namespace tally::cpu
