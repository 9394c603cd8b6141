#include "kernels/cpu/matmul/microkernel.h"

#include <span>

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr int64_t kWidth = kVectors * kLanes;

template <int kGroup>
HWY_INLINE Floats accumulate(Floats left, Floats right, Floats sum) {
  if constexpr (kGroup == 1) {
    return multiply_add(left, right, sum);
  } else {
    const hn::Repartition<hwy::bfloat16_t, FloatTag> pairs;
    auto other = hn::Zero(kFloats);
    const auto first = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(pairs, left.raw),
                                                     hn::BitCast(pairs, right.raw), sum.raw, other);
    return HWY_NATIVE_DOT_BF16 ? first : hn::RearrangeToOddPlusEven(first, other);
  }
}

/// Walks through a strip's upcoming memory.
class Prefetcher {
 public:
  explicit Prefetcher(std::span<const Upcoming> blocks) : later_(blocks) {}

  HWY_INLINE void step() {
    // At one step for each kDepthMultiple words, about what memory can deliver to one core.
    constexpr int kLines = kWidth > 16 ? 8 : 4;
    if (block_.rows == 0) {
      if (later_.empty()) return;
      block_ = later_.front();
      later_ = later_.subspan(1);
      return;
    }
#pragma GCC unroll 8
    for (int line = 0; line < kLines; ++line) prefetch_line(block_.start + in_row_ + line * kCacheLine);
    in_row_ += kLines * kCacheLine;
    if (in_row_ >= block_.row_bytes) {
      in_row_ = 0;
      block_.start += block_.stride_bytes;
      --block_.rows;
    }
  }

 private:
  std::span<const Upcoming> later_;
  Upcoming block_;
  int64_t in_row_ = 0;
};

HWY_NOINLINE void prefetch_tile(const MatrixView& matrix, int64_t rows, int64_t column) {
  const int64_t element = size_of(matrix.dtype);
  const auto* start = static_cast<const std::byte*>(matrix.data) + column * element;
  for (int64_t row = 0; row < rows; ++row, start += matrix.stride * element) {
    // One line more than the row's length, since it may start anywhere in the first.
    for (int64_t at = 0; at < kWidth * element + kCacheLine; at += kCacheLine) prefetch_line(start + at);
  }
}

/// Calls `visit(sum, address)` for each vector of a tile and its place in the matrix.
template <class Element, size_t kSums, class Visit>
HWY_INLINE void visit_as(Floats (&sums)[kSums], const MatrixView& matrix, int64_t column,
                         const Visit& visit) {
  Element* corner = static_cast<Element*>(matrix.data) + column;
  const int64_t stride = matrix.stride;
#pragma GCC unroll 24
  for (int index = 0; index < int{kSums}; ++index)
    visit(sums[index], corner + index / kVectors * stride + index % kVectors * kLanes);
}

template <size_t kSums, class Visit>
HWY_INLINE void visit_tile(Floats (&sums)[kSums], const MatrixView& matrix, int64_t column,
                           const Visit& visit) {
  matrix.dtype == DType::f32 ? visit_as<float>(sums, matrix, column, visit)
                             : visit_as<Bfloat16>(sums, matrix, column, visit);
}

HWY_NOINLINE void finish_narrow_tile(const Strip& strip, int64_t column, const float* sums) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    for (int64_t at = 0; column + at < strip.columns; at += kLanes) {
      const int64_t lanes = strip.columns - column - at;
      Floats sum = load(sums + row * kWidth + at);
      if (const void* addend = strip.addend.at(row, column + at).data) {
        sum = sum + (strip.addend.dtype == DType::f32 ? load(static_cast<const float*>(addend), lanes)
                                                      : load(static_cast<const Bfloat16*>(addend), lanes));
      }
      void* result = strip.result.at(row, column + at).data;
      strip.result.dtype == DType::f32 ? store(sum, static_cast<float*>(result), lanes)
                                       : store(sum, static_cast<Bfloat16*>(result), lanes);
    }
  }
}

/// How a tile finds its operands' words.
template <int kGiven>
struct RowsAndPanels {
  static constexpr int kGroup = kGiven;
  static constexpr int64_t kLeftStep = 1, kPanelWidth = kWidth;
};

struct Stripes {
  static constexpr int kGroup = 1;
  static constexpr int64_t kLeftStep = kStripeWidth, kPanelWidth = kStripeWidth;
};

/// The first kUsed vectors of each row of the tile at `column`.
template <class Form, int kUsed, size_t kSums>
HWY_INLINE void sum_tile(Floats (&sums)[kSums], const Strip& strip, int64_t column, Prefetcher& prefetcher) {
  constexpr int64_t kPanel = Form::kPanelWidth;
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = Floats(0.0F);
  const int64_t row_stride = Form::kLeftStep == 1 ? strip.left_stride : 1, panel_stride = strip.panel_stride;
  const Word* left = strip.left;
  const Word* right = strip.right + column / kPanel * panel_stride + column % kPanel;
  for (int64_t at = 0; at < strip.depth; at += kDepthMultiple) {
    prefetcher.step();
#pragma GCC unroll 4
    for (int step = 0; step < kDepthMultiple; ++step, left += Form::kLeftStep, right += kPanel) {
      Floats across[kUsed];
#pragma GCC unroll 4
      for (int vector = 0; vector < kUsed; ++vector)
        across[vector] = load(right + vector * kLanes / kPanel * panel_stride + vector * kLanes % kPanel);
#pragma GCC unroll 6
      for (int row = 0; row < int{kSums} / kUsed; ++row) {
        const Floats down(left[row * row_stride]);
#pragma GCC unroll 4
        for (int vector = 0; vector < kUsed; ++vector) {
          Floats& sum = sums[row * kUsed + vector];
          sum = accumulate<Form::kGroup>(down, across[vector], sum);
        }
      }
    }
  }
}

/// A strip's last tile, with no more vectors than its columns reach.
template <class Form, int kRows, int kUsed = kVectors>
HWY_NOINLINE void multiply_narrow_tile(const Strip& strip, int64_t column, Prefetcher prefetcher) {
  if constexpr (kUsed > 1) {
    if (strip.columns - column <= (kUsed - 1) * kLanes)
      return multiply_narrow_tile<Form, kRows, kUsed - 1>(strip, column, prefetcher);
  }
  Floats sums[kRows * kUsed];
  sum_tile<Form, kUsed>(sums, strip, column, prefetcher);
  float whole[kRows * kWidth];
#pragma GCC unroll 24
  for (int index = 0; index < kRows * kUsed; ++index)
    store(sums[index], whole + index / kUsed * kWidth + index % kUsed * kLanes);
  finish_narrow_tile(strip, column, whole);
}

template <class Form, int kRows>
void multiply_rows(const Strip& strip) {
  Prefetcher prefetcher(strip.upcoming);
  for (int64_t column = 0; column < strip.columns; column += kWidth) {
    prefetch_tile(strip.result, kRows, column);
    if (strip.addend.data != nullptr && strip.addend.data != strip.result.data)
      prefetch_tile(strip.addend, kRows, column);
    if (column + kWidth > strip.columns) return multiply_narrow_tile<Form, kRows>(strip, column, prefetcher);

    Floats sums[kRows * kVectors];
    sum_tile<Form, kVectors>(sums, strip, column, prefetcher);
    if (strip.addend.data != nullptr) {
      visit_tile(sums, strip.addend, column,
                 [](Floats& sum, auto* address) TALLY_INLINE { sum = sum + load(address); });
    }
    visit_tile(sums, strip.result, column,
               [](Floats sum, auto* address) TALLY_INLINE { store(sum, address); });
  }
}

template <class Form>
void multiply(const Strip& strip) {
  static constexpr std::array<void (*)(const Strip&), kMostTileRows> kByRows{
      multiply_rows<Form, 1>, multiply_rows<Form, 2>, multiply_rows<Form, 3>,
      multiply_rows<Form, 4>, multiply_rows<Form, 5>, multiply_rows<Form, 6>};
  kByRows[strip.rows - 1](strip);
}

template <int kGroup>
double spin(int64_t rounds) {
  constexpr int kSums = kMostTileRows * kVectors;
  // Volatile, so that the compiler can neither merge the sums nor drop them.
  volatile float unknown = 1;
  const Floats factor(unknown);
  Floats sums[kSums];
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = Floats(unknown);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Floats& sum : sums) sum = accumulate<kGroup>(factor, factor, sum);
  }
#pragma GCC unroll 24
  for (const Floats& sum : sums) unknown = hn::GetLane(sum.raw);
  return 2.0 * kGroup * kLanes * kSums * static_cast<double>(rounds);
}

Microkernel microkernel_of(int64_t group) {
  return group == 1 ? Microkernel{kWidth, 1, multiply<RowsAndPanels<1>>, multiply<Stripes>, spin<1>}
                    : Microkernel{kWidth, 2, multiply<RowsAndPanels<2>>, multiply<Stripes>, spin<2>};
}

bool has_pair_instructions() { return HWY_NATIVE_DOT_BF16 != 0; }
const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(microkernel_of);
HWY_EXPORT(has_pair_instructions);
HWY_EXPORT(target_name);

}  // namespace

Microkernel microkernel(int64_t group) { return HWY_DYNAMIC_DISPATCH(microkernel_of)(group); }

Microkernel best_microkernel(DType operands) {
  return microkernel(operands == DType::bf16 && HWY_DYNAMIC_DISPATCH(has_pair_instructions)() ? 2 : 1);
}

const char* simd_target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tally::cpu
#endif
