// Our own product. Each thread owns a rectangle of the result and packs what it needs for itself, so there
// is one barrier however many terms there are, and no sum depends on the number of threads. A group of
// right-hand columns stays in the second-level cache while strips of rows pass over it, and all the while
// the microkernel fetches what the next strip, group and slice will read.
#include "kernels/cpu/matmul/onednn.h"
#include "kernels/cpu/matmul/packing.h"
#include "kernels/cpu/matmul/tiling.h"

namespace tally::cpu {
namespace {

using Addend = MatmulDimensions::Addend;
using Slice = Tiling::Slice;

Upcoming upcoming_words(const Word* start, int64_t rows, int64_t row_words, int64_t stride) {
  constexpr int64_t kBytes = sizeof(Word);
  return {reinterpret_cast<const std::byte*>(start), rows, row_words * kBytes, stride * kBytes};
}

Upcoming source_of(const PackJob& job) {
  const int64_t element = size_of(job.source.dtype);
  return {static_cast<const std::byte*>(job.source.data), job.source_rows, job.source_columns * element,
          job.source.stride * element};
}

Upcoming share_of(const Upcoming& whole, int64_t parts, int64_t index) {
  if (whole.rows == 0) return whole;
  // A few long rows, such as panels, are shared lengthways.
  if (whole.rows < parts) {
    const int64_t bytes = ceil_div(whole.row_bytes, parts);
    return {whole.start + index * bytes, whole.rows, bytes, whole.stride_bytes};
  }
  const int64_t first = part_start(whole.rows, parts, index);
  return {whole.start + first * whole.stride_bytes, part_start(whole.rows, parts, index + 1) - first,
          whole.row_bytes, whole.stride_bytes};
}

/// One block of the result, on one thread.
class Block {
 public:
  Block(const Tiling& tiling, const Operands& operands, Span rows, Span columns, Word* workspace)
      : tiling_(tiling),
        operands_(operands),
        rows_(rows),
        columns_(columns),
        groups_(ceil_div(columns.count, tiling.group_columns)),
        packed_left_(workspace),
        packed_right_(workspace + tiling.left_words) {}

  void run() const {
    const MatmulDimensions& size = tiling_.size;
    const auto corner = [&](void* data, int64_t stride) {
      return MatrixView{data, tiling_.form.dtype, stride}.at(rows_.start, columns_.start);
    };
    const MatrixView result = corner(operands_.outputs[0], size.columns);
    const MatrixView partial{packed_right_ + tiling_.right_words, DType::f32, tiling_.block_columns};
    MatrixView so_far = corner(size.addend == Addend::none ? nullptr : operands_.inputs.back(),
                               size.addend == Addend::bias ? 0 : size.columns);
    for (const Slice& slice : tiling_.slices) {
      const Slice* next = &slice == &tiling_.slices.back() ? nullptr : &slice + 1;
      const MatrixView target = next != nullptr && tiling_.partial_words > 0 ? partial : result;
      run_slice(slice, next, so_far, target);
      so_far = target;
    }
  }

 private:
  Span group_at(int64_t index) const { return part_of(columns_, groups_, index, tiling_.kernel.width); }

  void run_slice(const Slice& slice, const Slice* next, const MatrixView& addend,
                 const MatrixView& target) const {
    const PackJob left = left_job(slice);
    Strip all{
        .left = packed_left_, .left_stride = kPackedRowStride, .depth = left.columns, .rows = rows_.count};
    if (slice.packs_left) {
      pack(left);
    } else {
      all.left = static_cast<const Word*>(left.source.data);
      all.left_stride = left.source.stride / tiling_.kernel.group;
    }
    const Upcoming next_left = next != nullptr && next->packs_left ? source_of(left_job(*next)) : Upcoming{};

    for (int64_t index = 0; index < groups_; ++index) {
      const Span group = group_at(index);
      if (tiling_.form.panels) {
        std::tie(all.right, all.panel_stride) = panels_of(slice, group);
      } else {
        const PackJob right = right_job(slice, group);
        pack(right);
        std::tie(all.right, all.panel_stride) = std::tie(right.panels, right.panel_stride);
      }
      all.columns = group.count;
      all.addend = addend.at(0, group.start - columns_.start);
      all.result = target.at(0, group.start - columns_.start);
      const Upcoming next_right = index + 1 < groups_ ? right_source(slice, group_at(index + 1))
                                  : next != nullptr   ? right_source(*next, group_at(0))
                                                      : Upcoming{};
      // The few rows of a product on panels stay in cache once they have been read.
      const bool left_is_cached = tiling_.form.panels && (index > 0 || slice.packs_left);
      run_strips(all, left_is_cached, next_right, share_of(next_left, groups_, index));
    }
  }

  /// `all` is like a strip, but of any height. Its rows are cut evenly: a last strip of one or two would wait
  /// on the latency of its few sums.
  void run_strips(const Strip& all, bool left_is_cached, const Upcoming& next_right,
                  const Upcoming& next_left) const {
    const int64_t strips = ceil_div(all.rows, kMostTileRows);
    Strip strip = all;
    for (int64_t index = 0; index < strips; ++index) {
      const int64_t first = part_start(all.rows, strips, index);
      const int64_t end = part_start(all.rows, strips, index + 1);
      strip.left = all.left + first * all.left_stride;
      strip.rows = end - first;
      strip.addend = all.addend.at(first, 0);
      strip.result = all.result.at(first, 0);
      const int64_t rows_to_fetch = left_is_cached ? 0 : std::min<int64_t>(kMostTileRows, all.rows - end);
      strip.upcoming = {
          upcoming_words(all.left + end * all.left_stride, rows_to_fetch, all.depth, all.left_stride),
          share_of(next_right, strips, index), share_of(next_left, strips, index)};
      tiling_.kernel.multiply(strip);
    }
  }

  PackJob left_job(const Slice& slice) const {
    const bool transposed = tiling_.form.transpose_a;
    const auto [down, across] = transposed ? std::pair(slice.depth, rows_) : std::pair(rows_, slice.depth);
    const MatrixView a{operands_.inputs[2 * slice.term], tiling_.operand_dtype,
                       transposed ? tiling_.size.rows : tiling_.size.depths[slice.term]};
    const Pairing pairs = transposed ? Pairing::across_rows : Pairing::along_rows;
    return {.source = a.at(down.start, across.start),
            .source_rows = down.count,
            .source_columns = across.count,
            .pairing = tiling_.kernel.group == 1 ? Pairing::none : pairs,
            .rounding = a.dtype,
            .transpose = transposed,
            .panels = packed_left_,
            .width = kPackedRowStride,
            .rows = rows_.count,
            .columns = tiling_.words_of(slice.depth.count)};
  }

  PackJob right_job(const Slice& slice, Span group) const {
    const bool transposed = tiling_.form.transpose_b;
    const MatrixView b{operands_.inputs[2 * slice.term + 1], tiling_.operand_dtype,
                       transposed ? tiling_.size.depths[slice.term] : tiling_.size.columns};
    return right_hand_job(
        transposed ? b.at(group.start, slice.depth.start) : b.at(slice.depth.start, group.start), transposed,
        slice.depth.count, group.count, tiling_.kernel.group, tiling_.kernel.width, packed_right_);
  }

  /// Of a weight that is already packed: the group's first panel, and the words from each to the next.
  std::pair<const Word*, int64_t> panels_of(const Slice& slice, Span group) const {
    const int64_t depth = tiling_.words_of(tiling_.size.depths[slice.term]);
    const int64_t width = tiling_.kernel.width;
    return {operands_.input<Word>(2 * slice.term + 1) + group.start * depth +
                slice.depth.start / tiling_.kernel.group * width,
            depth * width};
  }

  Upcoming right_source(const Slice& slice, Span group) const {
    if (!tiling_.form.panels) return source_of(right_job(slice, group));
    const auto [first, stride] = panels_of(slice, group);
    const int64_t width = tiling_.kernel.width;
    return upcoming_words(first, ceil_div(group.count, width), tiling_.words_of(slice.depth.count) * width,
                          stride);
  }

  const Tiling& tiling_;
  const Operands& operands_;
  Span rows_, columns_;
  int64_t groups_;
  Word* packed_left_;
  Word* packed_right_;
};

void run_part(const Tiling& tiling, const Operands& operands, int64_t part) {
  const int64_t width = tiling.kernel.width;
  const Span rows = part_of({0, tiling.size.rows}, tiling.row_parts, part / tiling.column_parts);
  const Span columns =
      part_of({0, tiling.size.columns}, tiling.column_parts, part % tiling.column_parts, width);
  const int64_t row_blocks = ceil_div(rows.count, tiling.block_rows);
  const int64_t column_blocks = ceil_div(columns.count, tiling.block_columns);
  Word* workspace = static_cast<Word*>(operands.workspace) + part * tiling.words_a_part();
  for (int64_t down = 0; down < row_blocks; ++down) {
    for (int64_t across = 0; across < column_blocks; ++across) {
      Block(tiling, operands, part_of(rows, row_blocks, down), part_of(columns, column_blocks, across, width),
            workspace)
          .run();
    }
  }
}

bool supports(const Node& node, const KernelContext& context) {
  // Vector units cannot keep up with AMX, and a run without tuning would choose this variant.
  if (uses_amx(node, context)) return false;
  const std::optional<PanelLayout>& panels = node.as<MatmulAttributes>().panels;
  return !panels || can_read(*panels);
}

int64_t workspace_bytes(const Node& node, const KernelContext& context) {
  const Tiling tiling(node, context);
  return tiling.parts() * tiling.words_a_part() * int64_t{sizeof(Word)};
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [tiling = Tiling(node, context)](const Operands& operands) {
    tiling.team.share(tiling.parts(), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(tiling, operands, part);
    });
  };
}

const RegisterVariant kTiled{{
    .op = &kMatmul,
    .backend = "cpu",
    .name = "tiled",
    .rank = 1,
    .supports = supports,
    .workspace = workspace_bytes,
    .prepare = prepare,
}};

}  // namespace
}  // namespace tally::cpu
