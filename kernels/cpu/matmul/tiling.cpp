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

int64_t columns_a_part(const Tiling& tiling, int64_t parts) {
  return ceil_div(ceil_div(tiling.form.columns, tiling.kernel.width), parts) * tiling.kernel.width;
}

/// The cut into rectangles whose slowest thread is done first.
void choose_parts(Tiling& tiling, int64_t threads) {
  // Fetching and packing one word takes about as long as this many multiply-adds.
  constexpr int64_t kWordCost = 16;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t down = 1; down <= std::min(threads, tiling.form.rows); ++down) {
    const int64_t across = std::min(threads / down, ceil_div(tiling.form.columns, tiling.kernel.width));
    const int64_t rows = ceil_div(tiling.form.rows, down);
    const int64_t columns = columns_a_part(tiling, across);
    const int64_t cost = rows * columns + kWordCost * (rows + columns * ceil_div(rows, kMostPackedRows));
    if (cost < least) std::tie(least, tiling.row_parts, tiling.column_parts) = std::tie(cost, down, across);
  }
}

int64_t slices_in(const Tiling& tiling, int64_t depth) {
  return ceil_div(depth, tiling.form.most_slice_depth * tiling.kernel.group);
}

Tiling::Slice slice_at(const Tiling& tiling, int term, int64_t index) {
  const ProductForm& form = tiling.form;
  const int64_t unit = kDepthMultiple * tiling.kernel.group;
  const int64_t depth = form.depths[term];
  const Span span = part_of({0, depth}, slices_in(tiling, depth), index, unit);
  const bool readable =
      form.left == ProductForm::Left::words && depth % tiling.kernel.group == 0 && span.count % unit == 0;
  return {term, index, span, !readable};
}

}  // namespace

/// A quarter of the cache, which leaves room for the next group's source, the rows that stream by, and a
/// second thread on the core.
int64_t most_group_columns(int64_t depth) {
  constexpr int64_t kUnit = 64;
  static const int64_t kCacheBytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return kUnit * std::clamp<int64_t>(kCacheBytes / 4 / (kUnit * depth * int64_t{sizeof(Word)}), 1,
                                     kMostGroupColumns / kUnit);
}

std::optional<Tiling::Slice> Tiling::first_slice(int from_term) const {
  if (from_term == std::ssize(form.depths)) return std::nullopt;
  return form.depths[from_term] > 0 ? slice_at(*this, from_term, 0) : first_slice(from_term + 1);
}

std::optional<Tiling::Slice> Tiling::slice_after(const Slice& slice) const {
  return slice.depth.end() < form.depths[slice.term] ? slice_at(*this, slice.term, slice.index + 1)
                                                     : first_slice(slice.term + 1);
}

Tiling::Tiling(ProductForm given, const Microkernel& given_kernel, int64_t threads)
    : form(std::move(given)), kernel(given_kernel) {
  choose_parts(*this, threads);

  int64_t depth = kDepthMultiple;
  int64_t slices = 0;
  bool packs_left = false;
  for (int term = 0; term < std::ssize(form.depths); ++term) {
    // The last is the only ragged one, and has as many units as any.
    const int64_t count = slices_in(*this, form.depths[term]);
    if (count == 0) continue;
    const Slice last = slice_at(*this, term, count - 1);
    depth =
        std::max(depth, kernel.words_of(count > 1 ? round_up(last.depth.count, kDepthMultiple * kernel.group)
                                                  : last.depth.count));
    packs_left = packs_left || last.packs_left;
    slices += count;
  }
  const int64_t columns = columns_a_part(*this, column_parts);
  const bool sums_wait = form.sums != ProductForm::Sums::in_result && slices > 1;
  block_rows = round_up(std::min(kMostPackedRows, ceil_div(form.rows, row_parts)), kDepthMultiple);
  block_columns = sums_wait ? std::min(kMostPartialColumns, columns) : columns;
  group_columns =
      form.right_is_packed ? kPrepackedGroupColumns : std::min(most_group_columns(depth), columns);

  left_words = packs_left ? block_rows * kPackedRowStride : 0;
  right_words = form.right_is_packed ? 0 : depth * group_columns;
  partial_words = form.sums == ProductForm::Sums::apart ? kDepthMultiple * group_columns : 0;
  if (sums_wait) partial_words = block_rows * block_columns;
}

}  // namespace tally::cpu
