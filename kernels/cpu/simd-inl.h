// Vectors of floats, their loads and stores, and loops over them. Highway compiles this once a target.
#if defined(TALLY_KERNELS_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TALLY_KERNELS_CPU_SIMD_INL_H_
#undef TALLY_KERNELS_CPU_SIMD_INL_H_
#else
#define TALLY_KERNELS_CPU_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "engine/core/bfloat16.h"
#include "engine/graph/graph.h"
#include "kernels/cpu/threads.h"

/// A Variant::prepare that calls the best compiled version of a function given to HWY_EXPORT.
#define TALLY_BEST_TARGET(prepare) \
  [](const Node& node, const KernelContext& context) { return HWY_DYNAMIC_DISPATCH(prepare)(node, context); }

/// Goes after the parameters of a lambda that is an inner loop's body.
#define TALLY_INLINE __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
inline constexpr FloatTag kFloats;
inline constexpr hn::RebindToUnsigned<FloatTag> kBits;
inline constexpr hn::Rebind<hwy::bfloat16_t, FloatTag> kHalves;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

using Mask = hn::Mask<FloatTag>;

/// One register of floats, in the form that the shared formulas expect of a number.
struct Floats {
  hn::Vec<FloatTag> raw;

  Floats() = default;
  HWY_INLINE Floats(hn::Vec<FloatTag> given) : raw(given) {}  // NOLINT(google-explicit-constructor)
  HWY_INLINE explicit Floats(float value) : raw(hn::Set(kFloats, value)) {}
};

HWY_INLINE Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Mask operator<(Floats a, Floats b) { return hn::Lt(a.raw, b.raw); }
HWY_INLINE Mask operator==(Floats a, Floats b) { return hn::Eq(a.raw, b.raw); }
HWY_INLINE Floats choose(Mask mask, Floats yes, Floats no) { return hn::IfThenElse(mask, yes.raw, no.raw); }
HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }

/// `x` with its lanes from `count` on replaced.
HWY_INLINE Floats first_lanes(Floats x, int64_t count, float rest) {
  return count == kLanes ? x : choose(hn::FirstN(kFloats, count), x, Floats(rest));
}

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE Floats load(const Bfloat16* from) {
  return hn::PromoteTo(kFloats, hn::LoadU(kHalves, reinterpret_cast<const hwy::bfloat16_t*>(from)));
}
HWY_INLINE Floats load(const int32_t* from) {
  return hn::ConvertTo(kFloats, hn::LoadU(hn::RebindToSigned<FloatTag>(), from));
}
HWY_INLINE Floats load(const uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), from);
  return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<FloatTag>(), bytes));
}

HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x.raw, kFloats, to); }
HWY_INLINE void store(Floats x, Bfloat16* to) {
  hn::StoreU(hn::DemoteTo(kHalves, x.raw), kHalves, reinterpret_cast<hwy::bfloat16_t*>(to));
}

template <class Element>
HWY_NOINLINE __attribute__((cold)) Floats load_ragged(const Element* from, int64_t count) {
  Element padded[kLanes]{};
  if (count > 0) std::memcpy(padded, from, count * sizeof(Element));
  return load(padded);
}

template <class Element>
HWY_NOINLINE __attribute__((cold)) void store_ragged(Floats x, Element* to, int64_t count) {
  Element padded[kLanes];
  store(x, padded);
  std::memcpy(to, padded, count * sizeof(Element));
}

/// These touch at most `count` elements. The other lanes load as zero.
template <class Element>
HWY_INLINE Floats load(const Element* from, int64_t count) {
  return count >= kLanes ? load(from) : load_ragged(from, count);
}
template <class Element>
HWY_INLINE void store(Floats x, Element* to, int64_t count) {
  count >= kLanes ? store(x, to) : store_ragged(x, to, count);
}

/// Calls `body(at, lanes)` over [0, count). Only the last call may have fewer than kLanes.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) body(at, kLanes);
  if (at < count) body(at, count - at);
}

/// Into the second-level cache. The address need not be valid.
HWY_INLINE void prefetch_line(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class From, class To>
void convert(const From* from, To* to, int64_t count) {
  for_each_vector(
      count, [&](int64_t at, int64_t lanes) TALLY_INLINE { store(load(from + at, lanes), to + at, lanes); });
}

/// The sum of `term(at, lanes)` over [0, count). Its error does not grow with the count.
template <class Term>
HWY_INLINE double sum_over(int64_t count, const Term& term) {
  constexpr int64_t kStretch = 128 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < count; start += kStretch) {
    Floats sum(0.0F);
    for_each_vector(std::min(kStretch, count - start), [&](int64_t at, int64_t lanes) TALLY_INLINE {
      sum = sum + first_lanes(term(start + at, lanes), lanes, 0);
    });
    total += hn::ReduceSum(kFloats, sum.raw);
  }
  return total;
}

/// Running sums for a stretch of columns, which stay in the first-level cache while rows stream by.
class ColumnSums {
 public:
  static constexpr int64_t kMostColumns = 512;

  explicit ColumnSums(int64_t columns) : columns_(columns) {
    std::fill_n(sums_, round_up(columns, kLanes), 0.0F);
  }

  /// Adds `term(at, lanes)` to each vector of columns.
  template <class Term>
  HWY_INLINE void add(const Term& term) {
    for_each_vector(columns_, [&](int64_t at, int64_t lanes)
                                  TALLY_INLINE { store(load(sums_ + at) + term(at, lanes), sums_ + at); });
  }

  const float* data() const { return sums_; }

 private:
  HWY_ALIGN float sums_[kMostColumns];
  int64_t columns_;
};

/// Calls `body(start, columns)` over [0, width) in stretches that fit a ColumnSums.
template <class Body>
HWY_INLINE void for_each_stretch(int64_t width, const Body& body) {
  for (int64_t start = 0; start < width; start += ColumnSums::kMostColumns) {
    body(start, std::min(width - start, int64_t{ColumnSums::kMostColumns}));
  }
}

/// Calls `body` with a value of the C++ type that stores a floating dtype.
template <class Body>
HWY_INLINE auto with_element(DType dtype, const Body& body) {
  return dtype == DType::bf16 ? body(Bfloat16{}) : body(float{});
}

}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
