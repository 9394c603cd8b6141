// Our own product. Each thread owns a rectangle of the result and packs what it needs for itself, so there
// is one barrier however many terms there are, and no sum depends on the number of threads. Six rows of the
// left-hand matrix stay in the first-level cache while panels of the right-hand one stream from the second.
#include <algorithm>
#include <limits>

#include "kernels/cpu/matmul/microkernel.h"
#include "kernels/cpu/matmul/onednn.h"
#include "kernels/cpu/matmul/packing.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

using Addend = MatmulDimensions::Addend;

/// Rows packed at once: enough to repay packing the right-hand matrix again for the next ones.
constexpr int64_t kMostBlockRows = 1024;
/// Bounds the f32 sums kept for a bf16 result.
constexpr int64_t kMostPartialColumns = 512;
/// The columns packed at once take 256 KiB, half of the smallest second-level caches, or twice that.
constexpr std::array<int64_t, 2> kPackedColumns{128, 256};

struct Span {
  int64_t start, count;
  int64_t end() const { return start + count; }
};

/// Part `index` of `parts` nearly equal ones, cut at multiples of `unit`.
Span part_of(Span whole, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = ceil_div(whole.count, unit);
  const int64_t start = part_start(units, parts, index) * unit;
  return {whole.start + start, std::min(whole.count, part_start(units, parts, index + 1) * unit) - start};
}

/// A stretch of one term's depth that a tile covers in one go.
struct Slice {
  int term;
  Span depth;
};

class TiledProduct {
 public:
  TiledProduct(const Node& node, const KernelContext& context)
      : form_(node.as<MatmulAttributes>()),
        size_(matmul_dimensions(node)),
        dtype_(node.inputs[0].dtype()),
        kernel_(form_.panels ? microkernel(form_.panels->group) : best_microkernel(dtype_)),
        team_(node, context),
        packed_columns_(form_.panels ? kernel_.width : kPackedColumns.at(context.configuration)) {
    for (int term = 0; term < form_.terms; ++term) {
      const int64_t slices = ceil_div(size_.depths[term], kMostTileDepth * kernel_.group);
      for (int64_t slice = 0; slice < slices; ++slice) {
        slices_.push_back(
            {term, part_of({0, size_.depths[term]}, slices, slice, kDepthMultiple * kernel_.group)});
      }
    }
    choose_grid();
    const int64_t rows = round_up(std::min(kMostBlockRows, ceil_div(size_.rows, row_parts_)), kDepthMultiple);
    left_words_ = rows * kLeftStride;
    right_words_ =
        form_.panels ? 0 : kMostTileDepth * std::min(kPackedColumns.back(), columns_a_part(column_parts_));
    const bool keeps_partial_sums = form_.dtype != DType::f32 && slices_.size() > 1;
    partial_columns_ = keeps_partial_sums ? std::min(kMostPartialColumns, columns_a_part(column_parts_)) : 0;
    words_a_part_ = left_words_ + right_words_ + rows * partial_columns_;
  }

  int64_t workspace_bytes() const {
    return row_parts_ * column_parts_ * words_a_part_ * int64_t{sizeof(Word)};
  }

  void operator()(const Operands& operands) const {
    team_.share(row_parts_ * column_parts_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(operands, part);
    });
  }

 private:
  int64_t columns_a_part(int64_t parts) const {
    return ceil_div(ceil_div(size_.columns, kernel_.width), parts) * kernel_.width;
  }

  /// The cut into rectangles whose slowest thread is done first.
  void choose_grid() {
    // Fetching and packing one word takes about as long as this many multiply-adds.
    constexpr int64_t kWordCost = 16;
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int64_t down = 1; down <= std::min<int64_t>(team_.size(), size_.rows); ++down) {
      const int64_t across = std::min(team_.size() / down, ceil_div(size_.columns, kernel_.width));
      const int64_t rows = ceil_div(size_.rows, down);
      const int64_t columns = columns_a_part(across);
      const int64_t cost = rows * columns + kWordCost * (rows + columns * ceil_div(rows, kMostBlockRows));
      if (cost < least) std::tie(least, row_parts_, column_parts_) = std::tie(cost, down, across);
    }
  }

  void run_part(const Operands& operands, int64_t part) const {
    const Span rows = part_of({0, size_.rows}, row_parts_, part / column_parts_);
    const Span columns = part_of({0, size_.columns}, column_parts_, part % column_parts_, kernel_.width);
    const int64_t row_blocks = ceil_div(rows.count, kMostBlockRows);
    const int64_t column_blocks = partial_columns_ > 0 ? ceil_div(columns.count, partial_columns_) : 1;
    for (int64_t down = 0; down < row_blocks; ++down) {
      for (int64_t across = 0; across < column_blocks; ++across) {
        run_block(operands, part_of(rows, row_blocks, down),
                  part_of(columns, column_blocks, across, kernel_.width),
                  static_cast<Word*>(operands.workspace) + part * words_a_part_);
      }
    }
  }

  void run_block(const Operands& operands, Span rows, Span columns, Word* workspace) const {
    Word* left = workspace;
    Word* right = left + left_words_;
    const MatrixView result =
        MatrixView{operands.outputs[0], form_.dtype, size_.columns}.at(rows.start, columns.start);
    const MatrixView partial =
        partial_columns_ > 0 ? MatrixView{right + right_words_, DType::f32, partial_columns_} : result;
    MatrixView so_far;
    if (size_.addend != Addend::none) {
      so_far =
          MatrixView{operands.inputs.back(), form_.dtype, size_.addend == Addend::full ? size_.columns : 0}
              .at(rows.start, columns.start);
    }

    for (const Slice& slice : slices_) {
      const bool is_last = &slice == &slices_.back();
      const MatrixView target = is_last ? result : partial;
      pack_left(operands, slice, rows, left);
      for (int64_t at = 0; at < columns.count; at += packed_columns_) {
        const Span group{columns.start + at, std::min(packed_columns_, columns.count - at)};
        Tile all{left,
                 right,
                 words_of(slice.depth.count),
                 rows.count,
                 group.count,
                 so_far.at(0, at),
                 target.at(0, at),
                 left,
                 0};
        if (form_.panels) {
          all.right = panel(operands, slice, group.start);
          const bool wraps = group.end() == columns.end();
          if (!(wraps && is_last)) {
            const Slice& next = wraps ? *(&slice + 1) : slice;
            all.upcoming = panel(operands, next, wraps ? columns.start : group.end());
            all.upcoming_bytes = words_of(next.depth.count) * kernel_.width * int64_t{sizeof(Word)};
          }
        } else {
          pack_right(operands, slice, group, right);
        }
        multiply_in_tiles(all);
      }
      so_far = target;
    }
  }

  int64_t words_of(int64_t depth) const { return round_up(ceil_div(depth, kernel_.group), kDepthMultiple); }

  const Word* panel(const Operands& operands, const Slice& slice, int64_t column) const {
    return operands.input<Word>(2 * slice.term + 1) + column * words_of(size_.depths[slice.term]) +
           slice.depth.start / kernel_.group * kernel_.width;
  }

  void pack_left(const Operands& operands, const Slice& slice, Span rows, Word* packed) const {
    const bool transposed = form_.transpose_a;
    const auto [down, across] = transposed ? std::pair(slice.depth, rows) : std::pair(rows, slice.depth);
    const MatrixView a{operands.inputs[2 * slice.term], dtype_,
                       transposed ? size_.rows : size_.depths[slice.term]};
    pack({.source = a.at(down.start, across.start),
          .source_rows = down.count,
          .source_columns = across.count,
          .pairing = kernel_.group == 1 ? Pairing::none
                     : transposed       ? Pairing::across_rows
                                        : Pairing::along_rows,
          .rounding = dtype_,
          .transpose = transposed,
          .panels = packed,
          .width = kLeftStride,
          .rows = rows.count,
          .columns = words_of(slice.depth.count)});
  }

  void pack_right(const Operands& operands, const Slice& slice, Span columns, Word* packed) const {
    const bool transposed = form_.transpose_b;
    const MatrixView b{operands.inputs[2 * slice.term + 1], dtype_,
                       transposed ? size_.depths[slice.term] : size_.columns};
    pack(right_hand_job(
        transposed ? b.at(columns.start, slice.depth.start) : b.at(slice.depth.start, columns.start),
        transposed, slice.depth.count, columns.count, kernel_.group, kernel_.width, packed));
  }

  /// `all` is like a tile, but of any size. Its rows are cut evenly: a last tile of one or two would wait on
  /// the latency of its few sums.
  void multiply_in_tiles(const Tile& all) const {
    const int64_t tiles = ceil_div(all.rows, kMostTileRows);
    Tile tile = all;
    tile.upcoming_bytes = ceil_div(all.upcoming_bytes, tiles);
    for (int64_t index = 0; index < tiles; ++index) {
      const Span rows = part_of({0, all.rows}, tiles, index);
      tile.left = all.left + rows.start * kLeftStride;
      tile.rows = rows.count;
      tile.upcoming = static_cast<const std::byte*>(all.upcoming) + index * tile.upcoming_bytes;
      for (int64_t column = 0; column < all.columns; column += kernel_.width) {
        tile.right = all.right + column * all.depth;
        tile.columns = std::min(kernel_.width, all.columns - column);
        tile.addend = all.addend.at(rows.start, column);
        tile.result = all.result.at(rows.start, column);
        kernel_.multiply(tile);
      }
    }
  }

  MatmulAttributes form_;
  MatmulDimensions size_;
  DType dtype_;
  Microkernel kernel_;
  Team team_;
  int64_t packed_columns_;
  std::vector<Slice> slices_;
  int64_t row_parts_ = 1, column_parts_ = 1;
  /// Each part's workspace: packed rows, packed columns, then partial sums.
  int64_t left_words_, right_words_, partial_columns_, words_a_part_;
};

bool supports(const Node& node, const KernelContext& context) {
  // Vector units cannot keep up with AMX, and a run without tuning would choose this variant.
  if (node.inputs[0].dtype() == DType::bf16 && has_amx() && onednn_can_multiply(node, context)) return false;
  const std::optional<PanelLayout>& panels = node.as<MatmulAttributes>().panels;
  return !panels || can_read(*panels);
}

const RegisterVariant kTiled{{
    .op = &kMatmul,
    .backend = "cpu",
    .name = "tiled",
    .rank = 1,
    .supports = supports,
    .workspace = [](const Node& node,
                    const KernelContext& context) { return TiledProduct(node, context).workspace_bytes(); },
    .configurations =
        [](const Node& node, const KernelContext&) {
          return node.as<MatmulAttributes>().panels ? 1 : static_cast<int>(kPackedColumns.size());
        },
    .prepare = [](const Node& node,
                  const KernelContext& context) { return Launch(TiledProduct(node, context)); },
}};

}  // namespace
}  // namespace tally::cpu
