// Dropout's draws, a vector at a time. Highway compiles this once a target.
#if defined(TALLY_KERNELS_CPU_DROPOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TALLY_KERNELS_CPU_DROPOUT_INL_H_
#undef TALLY_KERNELS_CPU_DROPOUT_INL_H_
#else
#define TALLY_KERNELS_CPU_DROPOUT_INL_H_
#endif

#include "engine/ops/dropout.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {

/// One register of unsigned integers, in the form that the shared formula expects.
struct Bits {
  hn::Vec<decltype(kBits)> raw;

  HWY_INLINE Bits(hn::Vec<decltype(kBits)> given) : raw(given) {}  // NOLINT(google-explicit-constructor)
  HWY_INLINE explicit Bits(uint32_t value) : raw(hn::Set(kBits, value)) {}
};

HWY_INLINE Bits operator+(Bits a, Bits b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Bits operator*(Bits a, Bits b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Bits operator^(Bits a, Bits b) { return hn::Xor(a.raw, b.raw); }
HWY_INLINE Bits operator>>(Bits a, unsigned count) {
  return hn::ShiftRightSame(a.raw, static_cast<int>(count));
}

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/dropout.inc"
#undef TALLY_FORMULA

/// Dropout of one row.
class RowDropout {
 public:
  /// The keys are the launch's input of that number, which it has only if the rate drops anything.
  RowDropout(DropoutRate rate, const Operands& operands, int input, int64_t row)
      : threshold_(rate.threshold()),
        key_(rate.drops() ? operands.input<uint32_t>(input)[row] : 0),
        scale_(static_cast<float>(rate.scale())) {}

  /// `x` holds the elements from `column` on.
  HWY_INLINE Floats operator()(Floats x, int64_t column) const {
    if (threshold_ == 0) return x;
    const Bits columns = Bits(static_cast<uint32_t>(column)) + Bits(hn::Iota(kBits, 0));
    const auto dropped = hn::Lt(dropout_draw(Bits(key_), columns).raw, Bits(threshold_).raw);
    return hn::IfThenZeroElse(hn::RebindMask(kFloats, dropped), (x * Floats(scale_)).raw);
  }

 private:
  uint32_t threshold_, key_;
  float scale_;
};

}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
