#include "kernels/cpu/convolution/winograd_transforms.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

// Values at the points are in the order 0, +p and -p of each pair, infinity.

constexpr double kInner = 0.625, kOuter = 1.5;

/// Of the positive point of a pair.
constexpr float power(int points, int pair, int exponent) {
  double value = 1;
  for (int step = 0; points > 4 && step < exponent; ++step) value *= pair == 0 ? kInner : kOuter;
  return static_cast<float>(value);
}

HWY_INLINE Floats scaled(double factor, Floats x) {
  return factor == 1 ? x : Floats(static_cast<float>(factor)) * x;
}
HWY_INLINE Floats add_scaled(double factor, Floats x, Floats sum) {
  return factor == 1 ? sum + x : multiply_add(Floats(static_cast<float>(factor)), x, sum);
}

/// Each row holds the coefficients of its point's Lagrange polynomial.
struct Source4 {
  static constexpr int kIn = 4, kOut = 4;
  static HWY_INLINE void apply(const Floats* in, Floats* out) {
    out[0] = in[0] - in[2];
    out[1] = scaled(0.5, in[2] + in[1]);
    out[2] = scaled(0.5, in[2] - in[1]);
    out[3] = in[3] - in[1];
  }
};

struct Source6 {
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE void pair(double own, double other, const Floats* in, Floats* out) {
    const double scale = 1 / (2 * own * own * (own * own - other * other));
    const Floats even = scaled(scale, add_scaled(-other * other, in[2], in[4]));
    const Floats odd = add_scaled(-other * other, in[1], in[3]);
    out[0] = add_scaled(scale * own, odd, even);
    out[1] = add_scaled(-scale * own, odd, even);
  }
  static HWY_INLINE void apply(const Floats* in, Floats* out) {
    constexpr double kSum = kInner * kInner + kOuter * kOuter;
    constexpr double kProduct = kInner * kInner * kOuter * kOuter;
    out[0] = add_scaled(1 / kProduct, add_scaled(-kSum, in[2], in[4]), in[0]);
    pair(kInner, kOuter, in, out + 1);
    pair(kOuter, kInner, in, out + 3);
    out[5] = add_scaled(kProduct, in[1], add_scaled(-kSum, in[3], in[5]));
  }
};

template <int kPoints, int kLength>
struct Evaluation {
  static constexpr int kIn = kLength, kOut = kPoints;
  static HWY_INLINE void apply(const Floats* in, Floats* out) {
    out[0] = in[0];
    out[kPoints - 1] = in[kLength - 1];
#pragma GCC unroll 2
    for (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
      Floats by_parity[]{in[0], scaled(power(kPoints, pair, 1), in[1])};
#pragma GCC unroll 3
      for (int at = 2; at < kLength; ++at)
        by_parity[at % 2] = add_scaled(power(kPoints, pair, at), in[at], by_parity[at % 2]);
      out[1 + 2 * pair] = by_parity[0] + by_parity[1];
      out[2 + 2 * pair] = by_parity[0] - by_parity[1];
    }
  }
};

template <int kPoints, int kLength>
struct Combination {
  static constexpr int kIn = kPoints, kOut = kLength;
  static HWY_INLINE void apply(const Floats* in, Floats* out) {
#pragma GCC unroll 2
    for (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
      const Floats by_parity[]{in[1 + 2 * pair] + in[2 + 2 * pair], in[1 + 2 * pair] - in[2 + 2 * pair]};
#pragma GCC unroll 5
      for (int at = 0; at < kLength; ++at) {
        const float factor = power(kPoints, pair, at);
        out[at] =
            pair == 0 ? scaled(factor, by_parity[at % 2]) : add_scaled(factor, by_parity[at % 2], out[at]);
      }
    }
    out[0] = out[0] + in[0];
    out[kLength - 1] = out[kLength - 1] + in[kPoints - 1];
  }
};

struct Identity {
  static constexpr int kIn = 1, kOut = 1;
  static HWY_INLINE void apply(const Floats* in, Floats* out) { out[0] = in[0]; }
};

template <int kPlaces>
HWY_INLINE void fetch_ahead(const Grid& grid, const float* stripe) {
  if (grid.ahead == 0) return;
#pragma GCC unroll 6
  for (int place = 0; place < kPlaces; ++place)
    prefetch_line(stripe + grid.ahead + place * grid.place_stride);
}

template <class Rule>
void transform(const Grid& given_from, const Grid& given_to, int64_t lines, int64_t count) {
  // Copies, which no store can be thought to change.
  const Grid from = given_from, to = given_to;
  for (int64_t line = 0; line < lines; ++line) {
    const float* source = from.data + line * from.line_stride;
    float* target = to.data + line * to.line_stride;
    for (int64_t left = count; left > 0; left -= kStripeWidth) {
      fetch_ahead<Rule::kIn>(from, source);
#pragma GCC unroll 2
      for (int at = 0; at < kStripeWidth; at += kLanes) {
        Floats in[Rule::kIn];
        Floats out[Rule::kOut];
#pragma GCC unroll 6
        for (int place = 0; place < Rule::kIn; ++place)
          in[place] = load(source + place * from.place_stride + at);
        Rule::apply(in, out);
#pragma GCC unroll 6
        for (int place = 0; place < Rule::kOut; ++place)
          store(out[place], target + place * to.place_stride + at);
      }
      source += from.stripe_stride;
      target += to.stripe_stride;
    }
  }
}

template <template <int, int> class Rule>
Transform by_sizes(int64_t points, int64_t length) {
  constexpr std::array kOfFour{transform<Rule<4, 2>>, transform<Rule<4, 3>>};
  constexpr std::array kOfSix{transform<Rule<6, 2>>, transform<Rule<6, 3>>, transform<Rule<6, 4>>,
                              transform<Rule<6, 5>>};
  if (points == 1) return transform<Identity>;
  return points == 4 ? kOfFour.at(length - 2) : kOfSix.at(length - 2);
}

Transform source_of(int64_t points) {
  if (points == 1) return transform<Identity>;
  return points == 4 ? transform<Source4> : transform<Source6>;
}
Transform evaluation_of(int64_t points, int64_t length) { return by_sizes<Evaluation>(points, length); }
Transform combination_of(int64_t points, int64_t length) { return by_sizes<Combination>(points, length); }

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(source_of);
HWY_EXPORT(evaluation_of);
HWY_EXPORT(combination_of);

}  // namespace

Transform source_transform(int64_t points) { return HWY_DYNAMIC_DISPATCH(source_of)(points); }
Transform evaluation(int64_t points, int64_t length) {
  return HWY_DYNAMIC_DISPATCH(evaluation_of)(points, length);
}
Transform combination(int64_t points, int64_t length) {
  return HWY_DYNAMIC_DISPATCH(combination_of)(points, length);
}

}  // namespace tally::cpu
#endif
