#include "kernels/cpu/recurrence/widening.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = 2 * kLanes;

HWY_INLINE Floats half_of(const Word* pairs, int half) {
  const auto bits = hn::BitCast(kBits, load(pairs).raw);
  return hn::BitCast(kFloats,
                     half == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, hn::Set(kBits, 0xffff0000U)));
}

template <int kRows>
void multiply_widened(const Strip& strip) {
  for (int64_t column = 0; column < strip.columns; column += kPanelWidth) {
    const auto place = [&](const MatrixView& matrix, int index) TALLY_INLINE {
      return static_cast<float*>(matrix.data) + index / 2 * matrix.stride + column + index % 2 * kLanes;
    };
    Floats sums[2 * kRows];
#pragma GCC unroll 12
    for (int index = 0; index < 2 * kRows; ++index) sums[index] = Floats(0.0F);
    const Word* right = strip.right + column / kPanelWidth * strip.panel_stride;
    for (const Word* left = strip.left; left < strip.left + 2 * strip.depth;
         left += 2, right += kPanelWidth) {
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Floats first = half_of(right, half);
        const Floats second = half_of(right + kLanes, half);
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) {
          const Floats down(left[row * strip.left_stride + half]);
          sums[2 * row] = multiply_add(down, first, sums[2 * row]);
          sums[2 * row + 1] = multiply_add(down, second, sums[2 * row + 1]);
        }
      }
    }
#pragma GCC unroll 12
    for (int index = 0; index < 2 * kRows; ++index) {
      const Floats addend = strip.addend.data != nullptr ? load(place(strip.addend, index)) : Floats(0.0F);
      store(sums[index] + addend, place(strip.result, index));
    }
  }
}

void multiply_strip(const Strip& strip) {
  static constexpr std::array<void (*)(const Strip&), kMostTileRows> kByRows{
      multiply_widened<1>, multiply_widened<2>, multiply_widened<3>,
      multiply_widened<4>, multiply_widened<5>, multiply_widened<6>};
  kByRows[strip.rows - 1](strip);
}

Microkernel widening_kernel() { return {kPanelWidth, 2, multiply_strip, nullptr}; }

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(widening_kernel);

}  // namespace

Microkernel widening_microkernel() { return HWY_DYNAMIC_DISPATCH(widening_kernel)(); }

}  // namespace tally::cpu
#endif
