#include "kernels/cpu/matmul/packing.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

/// A matrix seen as one of words, with zeros all around.
template <class Element, Pairing kPairing, bool kRounds>
class Words {
 public:
  explicit Words(const PackJob& job)
      : data_(static_cast<const Element*>(job.source.data)),
        stride_(job.source.stride),
        rows_(job.source_rows),
        columns_(job.source_columns) {}

  /// Whether the source has all of the words above and left of this one.
  bool reaches(int64_t row, int64_t column) const {
    return row * (kPairing == Pairing::across_rows ? 2 : 1) <= rows_ &&
           column * (kPairing == Pairing::along_rows ? 2 : 1) <= columns_;
  }

  template <bool kInside>
  HWY_INLINE Floats vector_at(int64_t row, int64_t column) const {
    if constexpr (kPairing == Pairing::across_rows) {
      const auto low = hn::BitCast(kBits, values_at<kInside>(2 * row, column).raw);
      const auto high = hn::BitCast(kBits, values_at<kInside>(2 * row + 1, column).raw);
      return hn::BitCast(kFloats, hn::Or(hn::ShiftRight<16>(low), high));
    } else if constexpr (kPairing == Pairing::none) {
      return values_at<kInside>(row, column);
    } else if constexpr (kInside && std::is_same_v<Element, Bfloat16>) {
      return load(reinterpret_cast<const Word*>(data_ + row * stride_ + 2 * column));
    } else {
      return hn::BitCast(kFloats, hn::OrderedDemote2To(hn::Repartition<hwy::bfloat16_t, FloatTag>(),
                                                       values_at<kInside>(row, 2 * column).raw,
                                                       values_at<kInside>(row, 2 * column + kLanes).raw));
    }
  }

  HWY_NOINLINE Floats vector_at_edge(int64_t row, int64_t column) const {
    return vector_at<false>(row, column);
  }

  HWY_INLINE void prefetch(int64_t row, int64_t column) const {
    if constexpr (kPairing == Pairing::across_rows) {
      prefetch_line(data_ + 2 * row * stride_ + column);
      prefetch_line(data_ + (2 * row + 1) * stride_ + column);
    } else {
      prefetch_line(data_ + row * stride_ + column * (kPairing == Pairing::along_rows ? 2 : 1));
    }
  }

 private:
  template <bool kInside>
  HWY_INLINE Floats values_at(int64_t row, int64_t column) const {
    if (!kInside && (row >= rows_ || column >= columns_)) return Floats(0.0F);
    const Floats values = load(data_ + row * stride_ + column, kInside ? kLanes : columns_ - column);
    return kRounds ? hn::PromoteTo(kFloats, hn::DemoteTo(kHalves, values.raw)) : values.raw;
  }

  const Element* data_;
  int64_t stride_, rows_, columns_;
};

/// Interleaving the first half of the rows with the second, log2(kLanes) times over, transposes a square.
HWY_INLINE void transpose(Floats (&square)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero(uint64_t{kLanes}); ++round) {
    Floats mixed[kLanes];
#pragma GCC unroll 8
    for (int row = 0; row < kLanes / 2; ++row) {
      mixed[2 * row] = hn::InterleaveWholeLower(kFloats, square[row].raw, square[row + kLanes / 2].raw);
      mixed[2 * row + 1] = hn::InterleaveWholeUpper(kFloats, square[row].raw, square[row + kLanes / 2].raw);
    }
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) square[row] = mixed[row];
  }
}

template <class Source>
void pack_straight(const PackJob job) {
  const Source words(job);
  // The hardware follows a row, but cannot guess the next. This runs a few kilobytes ahead.
  const int64_t rows_ahead = ceil_div(1024, job.columns);
  for (int64_t row = 0; row < job.rows; ++row) {
    Word* to = job.panels + row * job.width;
    for (int64_t first = 0; first < job.columns; first += job.width, to += job.panel_stride) {
      const int64_t count = std::min(job.width, job.columns - first);
      int64_t at = 0;
      for (; at < count && words.reaches(row + 1, first + at + kLanes); at += kLanes) {
        words.prefetch(row + rows_ahead, first + at);
        store(words.template vector_at<true>(row, first + at), to + at);
      }
      for (; at < count; at += kLanes) store(words.vector_at_edge(row, first + at), to + at);
    }
  }
}

template <class Source>
void pack_transposed(const PackJob job) {
  const Source words(job);
  for (int64_t column = 0; column < job.columns; column += kLanes) {
    Word* to = job.panels + column / job.width * job.panel_stride + column % job.width;
    int64_t row = 0;
    for (; row < job.rows && words.reaches(column + kLanes, row + kLanes); row += kLanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        words.prefetch(column + kLanes + lane, row);
        square[lane] = words.template vector_at<true>(column + lane, row);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) store(square[lane], to + (row + lane) * job.width);
    }
    for (; row < job.rows; row += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) {
        Word edge[kLanes];
        store(words.vector_at_edge(column + lane, row), edge);
        for (int down = 0; down < kLanes; ++down) to[(row + down) * job.width + lane] = edge[down];
      }
    }
  }
}

template <class Source>
void pack_from(const PackJob& job) {
  job.transpose ? pack_transposed<Source>(job) : pack_straight<Source>(job);
}

template <class Element, bool kRounds>
void pack_elements(const PackJob& job) {
  switch (job.pairing) {
    case Pairing::none:
      return pack_from<Words<Element, Pairing::none, kRounds>>(job);
    case Pairing::along_rows:
      return pack_from<Words<Element, Pairing::along_rows, false>>(job);
    case Pairing::across_rows:
      return pack_from<Words<Element, Pairing::across_rows, kRounds>>(job);
  }
}

void pack_block(const PackJob& job) {
  if (job.source.dtype == DType::bf16) return pack_elements<Bfloat16, false>(job);
  if (job.rounding == DType::bf16) return pack_elements<float, true>(job);
  pack_from<Words<float, Pairing::none, false>>(job);
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(pack_block);

}  // namespace

void pack(const PackJob& job) { HWY_DYNAMIC_DISPATCH(pack_block)(job); }

PackJob right_hand_job(MatrixView b, bool transposed, int64_t depth, int64_t columns, int64_t group,
                       int64_t width, Word* panels) {
  const int64_t words = round_up(ceil_div(depth, group), kDepthMultiple);
  return {.source = b,
          .source_rows = transposed ? columns : depth,
          .source_columns = transposed ? depth : columns,
          .pairing = group == 1   ? Pairing::none
                     : transposed ? Pairing::along_rows
                                  : Pairing::across_rows,
          .rounding = b.dtype,
          .transpose = transposed,
          .panels = panels,
          .width = width,
          .rows = words,
          .columns = round_up(columns, width),
          .panel_stride = words * width};
}

}  // namespace tally::cpu
#endif
