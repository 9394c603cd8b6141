// Elementary functions on vectors, good to a few units in the last place. A NaN goes in, a NaN comes out:
// ranges are handled by comparing afterwards, never by clamping first.
#if defined(TALLY_KERNELS_CPU_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TALLY_KERNELS_CPU_MATH_INL_H_
#undef TALLY_KERNELS_CPU_MATH_INL_H_
#else
#define TALLY_KERNELS_CPU_MATH_INL_H_
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Coefficients run from the constant term up.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Floats(constant);
  } else {
    return multiply_add(polynomial(x, higher...), x, Floats(constant));
  }
}

/// Zero below 3e-38.
HWY_INLINE Floats exp(Floats x) {
  // x = n ln 2 + r. Adding kShifter rounds to n and leaves the biased exponent of 2^(n - 1) in the low bits;
  // 2^n itself would overflow before the result does.
  constexpr float kShifter = 0x1.8p23F + 126;
  constexpr float kLn2High = 0x1.63p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Floats shifted = multiply_add(x, Floats(std::numbers::log2e_v<float>), Floats(kShifter));
  const Floats n = shifted - Floats(kShifter);
  const Floats r = multiply_add(n, Floats(-kLn2Low), multiply_add(n, Floats(-kLn2High), x));
  const Floats half_power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kBits, shifted.raw)));
  // A minimax fit of 2 e^r, with a relative error of 9e-8.
  const Floats result =
      half_power * polynomial(r, 2.0F, 1.99999941F, 0.999982964F, 0.333352752F, 0.08379623F, 0.0165805819F);
  return choose(Floats(89.0F) < x, Floats(kInfinity), hn::IfThenZeroElse(x < Floats(-86.5F), result.raw));
}

HWY_INLINE Floats tanh(Floats x) {
  // A minimax rational fit up to 9, with a relative error of 2e-8. Beyond that the result rounds to 1.
  const Floats square = x * x;
  const Floats fit = x *
                     polynomial(square, 1.0F, 0.133839752F, 3.49899006e-3F, 2.0661163e-5F, 1.34196827e-8F) /
                     polynomial(square, 1.0F, 0.467172967F, 0.0258901835F, 3.29102851e-4F, 7.80467268e-7F);
  return choose(Floats(81.0F) < square, hn::CopySignToAbs(Floats(1.0F).raw, x.raw), fit);
}

HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x.raw); }

struct VectorMath {
  static HWY_INLINE Floats sigmoid(Floats x) { return Floats(1.0F) / (Floats(1.0F) + exp(Floats(0.0F) - x)); }
  static HWY_INLINE Floats tanh(Floats x) { return HWY_NAMESPACE::tanh(x); }
  static HWY_INLINE Floats sqrt(Floats x) { return HWY_NAMESPACE::sqrt(x); }
};

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/formulas.inc"
#undef TALLY_FORMULA

/// What to subtract from values before exp, given their maximum. Never infinite, which would make NaN.
HWY_INLINE Floats safe_shift(Floats largest) {
  return hn::IfThenZeroElse(hn::IsInf(largest.raw), largest.raw);
}

/// The denominator of a softmax, as `sum` times e^`shift`.
struct Normalizer {
  float shift;
  double sum;

  double logarithm() const { return shift + std::log(sum); }
};

/// The maximum may pass over a NaN, but the sum cannot.
template <class Element>
Normalizer normalizer_of(const Element* x, int64_t count) {
  Floats largest(-kInfinity);
  for_each_vector(count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    largest = hn::Max(largest.raw, first_lanes(load(x + at, lanes), lanes, -kInfinity).raw);
  });
  const Floats shift = safe_shift(hn::MaxOfLanes(kFloats, largest.raw));
  return {hn::GetLane(shift.raw), sum_over(count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
            return exp(load(x + at, lanes) - shift);
          })};
}

/// Writes the softmax of `x` times `factor`. It may overwrite `x`.
template <class Element>
void store_softmax(const Element* x, int64_t count, const Normalizer& normalizer, float factor, Element* to) {
  const Floats shift(normalizer.shift);
  const Floats scale(static_cast<float>(factor / normalizer.sum));
  for_each_vector(count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    store(exp(load(x + at, lanes) - shift) * scale, to + at, lanes);
  });
}

}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
