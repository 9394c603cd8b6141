// Each thread owns a rectangle of the result and packs what it needs for itself, so there is one barrier
// however many terms there are, and no sum depends on the number of threads. A group of right-hand columns
// stays in the second-level cache while strips of rows pass over it, and all the while the microkernel
// fetches what the next strip, group and slice will read.
#include "kernels/cpu/matmul/product.h"

#include "kernels/cpu/matmul/packing.h"

namespace tally::cpu {
namespace {

using Slice = Tiling::Slice;

/// One block of the result, on one thread.
class Block {
 public:
  Block(const Product& product, Span rows, Span columns, Word* workspace)
      : product_(product),
        tiling_(product.tiling),
        rows_(rows),
        columns_(columns),
        groups_(ceil_div(columns.count, tiling_.group_columns)),
        strips_(ceil_div(rows.count, kMostTileRows)),
        packed_left_(workspace),
        packed_right_(workspace + tiling_.left_words),
        partial_(packed_right_ + tiling_.right_words) {}

  void run() const {
    const MatrixView result = product_.sink.result.at(rows_.start, columns_.start);
    const MatrixView partial{partial_, DType::f32, tiling_.block_columns};
    MatrixView so_far = product_.sink.addend.at(rows_.start, columns_.start);
    bool is_first = true;
    for (std::optional<Slice> upcoming = tiling_.first_slice(); upcoming; is_first = false) {
      const Slice slice = *upcoming;
      upcoming = tiling_.slice_after(slice);
      const Slice* next = upcoming ? &*upcoming : nullptr;
      const bool waits = next != nullptr ? tiling_.partial_words > 0 : result.data == nullptr && !is_first;
      const MatrixView target = waits ? partial : result;
      run_slice(slice, next, so_far, target);
      so_far = target;
    }
  }

 private:
  Span group_at(int64_t index) const { return part_of(columns_, groups_, index, tiling_.kernel.width); }
  bool packs_blocks() const { return tiling_.form.left == ProductForm::Left::blocks; }

  /// One group of one slice: like a strip, but of the block's height.
  struct Sweep {
    const Slice& slice;
    Span columns;
    Strip all;
    bool packs_strips, left_is_cached, is_last;
    Upcoming next_right, next_left;
  };

  void run_slice(const Slice& slice, const Slice* next, const MatrixView& addend,
                 const MatrixView& target) const {
    const bool packs_strips = slice.packs_left && !packs_blocks();
    const Factor::Words left = packs_strips ? Factor::Words{packed_left_, kPackedRowStride}
                                            : product_.left.words(slice, rows_, packed_left_);
    const Upcoming next_left =
        next != nullptr && packs_blocks() ? product_.left.source(*next, rows_) : Upcoming{};

    for (int64_t index = 0; index < groups_; ++index) {
      const Span group = group_at(index);
      const Factor::Words right = product_.right.words(slice, group, packed_right_);
      const Upcoming next_right = index + 1 < groups_ ? product_.right.source(slice, group_at(index + 1))
                                  : next != nullptr   ? product_.right.source(*next, group_at(0))
                                                      : Upcoming{};
      const int64_t offset = group.start - columns_.start;
      run_strips({.slice = slice,
                  .columns = group,
                  .all = {left.data, left.stride, right.data, right.stride,
                          tiling_.kernel.words_of(slice.depth.count), rows_.count, group.count,
                          addend.at(0, offset), target.at(0, offset)},
                  .packs_strips = packs_strips && index == 0,
                  // The few rows of a product on panels stay in cache once they have been read.
                  .left_is_cached = tiling_.form.right_is_packed && (index > 0 || slice.packs_left),
                  .is_last = next == nullptr,
                  .next_right = next_right,
                  .next_left = share_of(next_left, groups_, index)});
    }
  }

  /// The rows are cut evenly: a last strip of one or two would wait on the latency of its few sums.
  void run_strips(const Sweep& sweep) const {
    const Strip& all = sweep.all;
    Strip strip = all;
    for (int64_t index = 0, first = 0; index < strips_; ++index, first += strip.rows) {
      const int64_t end = part_start(all.rows, strips_, index + 1);
      const Span rows{rows_.start + first, end - first};
      const Span later{rows.end(),
                       sweep.left_is_cached ? 0 : std::min<int64_t>(kMostTileRows, all.rows - end)};
      strip.rows = rows.count;
      strip.left = all.left + first * all.left_stride;
      strip.upcoming = {
          upcoming_words(all.left + end * all.left_stride, later.count, all.depth, all.left_stride),
          share_of(sweep.next_right, strips_, index), share_of(sweep.next_left, strips_, index)};
      if (sweep.packs_strips) {
        // With one group nobody reads a strip again, so all take the same place in the first-level cache.
        Word* place = packed_left_ + (groups_ > 1 ? first * kPackedRowStride : 0);
        strip.left = product_.left.words(sweep.slice, rows, place).data;
        if (later.count > 0) strip.upcoming[0] = product_.left.source(sweep.slice, later);
      }
      strip.addend = all.addend.at(first, 0);
      strip.result = all.result.data != nullptr ? all.result.at(first, 0)
                                                : MatrixView{partial_, DType::f32, tiling_.group_columns};
      if (sweep.is_last) product_.sink.expect(rows, sweep.columns);
      tiling_.kernel.multiply(strip);
      if (sweep.is_last) product_.sink.finish(rows, sweep.columns, strip.result);
    }
  }

  const Product& product_;
  const Tiling& tiling_;
  Span rows_, columns_;
  int64_t groups_, strips_;
  Word *packed_left_, *packed_right_, *partial_;
};

}  // namespace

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

void Product::run_part(int64_t part) const {
  const int64_t width = tiling.kernel.width;
  const Span rows = part_of({0, tiling.form.rows}, tiling.row_parts, part / tiling.column_parts);
  const Span columns =
      part_of({0, tiling.form.columns}, tiling.column_parts, part % tiling.column_parts, width);
  const int64_t row_blocks = ceil_div(rows.count, tiling.block_rows);
  const int64_t column_blocks = ceil_div(columns.count, tiling.block_columns);
  for (int64_t down = 0; down < row_blocks; ++down) {
    for (int64_t across = 0; across < column_blocks; ++across) {
      Block(*this, part_of(rows, row_blocks, down), part_of(columns, column_blocks, across, width),
            workspace + part * tiling.words_a_part())
          .run();
    }
  }
}

void Product::run(const Team& team) const {
  team.share(tiling.parts(), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) run_part(part);
  });
}

std::pair<Span, Span> MatrixFactor::block_of(Span depth, Span lines) const {
  return (side_ == Side::left) == transposed_ ? std::pair(depth, lines) : std::pair(lines, depth);
}

Factor::Words MatrixFactor::words(const Slice& slice, Span lines, Word* buffer) const {
  const auto [down, across] = block_of(slice.depth, lines);
  const MatrixView corner = matrix_.at(down.start, across.start);
  if (side_ == Side::right) {
    const PackJob job = right_hand_job(corner, transposed_, slice.depth.count, lines.count, kernel_.group,
                                       kernel_.width, buffer);
    pack(job);
    return {buffer, job.panel_stride};
  }
  if (!slice.packs_left) return {static_cast<const Word*>(corner.data), corner.stride / kernel_.group};
  const Pairing pairs = transposed_ ? Pairing::across_rows : Pairing::along_rows;
  pack({.source = corner,
        .source_rows = down.count,
        .source_columns = across.count,
        .pairing = kernel_.group == 1 ? Pairing::none : pairs,
        .rounding = corner.dtype,
        .transpose = transposed_,
        .panels = buffer,
        .width = kPackedRowStride,
        .rows = lines.count,
        .columns = kernel_.words_of(slice.depth.count)});
  return {buffer, kPackedRowStride};
}

Upcoming MatrixFactor::source(const Slice& slice, Span lines) const {
  const auto [down, across] = block_of(slice.depth, lines);
  const int64_t element = size_of(matrix_.dtype);
  return {static_cast<const std::byte*>(matrix_.at(down.start, across.start).data), down.count,
          across.count * element, matrix_.stride * element};
}

ProductForm::Left MatrixFactor::left_form(DType dtype, bool transposed, const Microkernel& kernel) {
  if (transposed) return ProductForm::Left::blocks;
  return size_of(dtype) * kernel.group == sizeof(Word) ? ProductForm::Left::words : ProductForm::Left::strips;
}

}  // namespace tally::cpu
