// The maths of the sample norm (order 0) and of its two derivatives. Each takes two passes over a sample: one
// for a few sums, and one that writes the results from their means. Included as formulas.inc is, after
// engine/ops/sample_norm.h; `Number` also needs <, choose and multiply_add.

inline constexpr int kMostSampleSums = 5;
template <int Order>
inline constexpr int kSampleSums = Order == 2 ? kMostSampleSums : 2;

/// What all elements of one sample share.
struct NormSample {
  /// Until order 0 has found them, any of the sample's values and 1. Sums of distances from that value lose
  /// no digits to a large mean.
  float mean, inverse_deviation;
  /// Zero for a ReLU, else minus infinity.
  float floor;
  /// Of the first pass's terms.
  float means[kMostSampleSums];
};

template <class Number>
struct NormElement {
  /// `last` is the addend of order 1, or what arrives at order 2.
  Number x, scale, shift, dy, last;
};

/// A node's tensors.
template <class Element>
struct NormOperands {
  const Element *x, *dy = nullptr, *last = nullptr;
  const float *scale, *shift;
  float* moments;
  Element* results[2]{};
  float* channel_sums[2]{};
  float floor;

  NormOperands(const Operands& operands, const SampleNormDimensions& size, bool relu)
      : x(operands.input<Element>(SampleNormAttributes::kX)),
        scale(operands.input<float>(SampleNormAttributes::kScale)),
        shift(operands.input<float>(SampleNormAttributes::kShift)),
        moments(size.order == 0 ? operands.output<float>(1)
                                : operands.input<float>(SampleNormAttributes::kMoments)),
        floor(relu ? 0 : -INFINITY) {
    if (size.order > 0) dy = operands.input<Element>(SampleNormAttributes::kDy);
    if (operands.inputs.size() > SampleNormAttributes::kLast) {
      last = operands.input<Element>(SampleNormAttributes::kLast);
    }
    results[0] = operands.output<Element>(0);
    if (size.order == 2) results[1] = operands.output<Element>(1);
    for (int sum = 0; sum < size.channel_sums; ++sum) {
      channel_sums[sum] = operands.output<float>(size.order + sum);
    }
  }
};

/// Turns the means of order 0 into the moments.
TALLY_FORMULA void find_moments(NormSample& sample) {
  const float variance = sample.means[1] - sample.means[0] * sample.means[0];
  sample.mean += sample.means[0];
  sample.inverse_deviation =
      1 / sqrtf((variance < 0 ? 0 : variance) + static_cast<float>(SampleNormAttributes::kEpsilon));
}

template <class Number>
TALLY_FORMULA Number normalized(const NormSample& sample, const NormElement<Number>& element) {
  return (element.x - Number(sample.mean)) * Number(sample.inverse_deviation);
}

template <class Number>
TALLY_FORMULA Number before_relu(const NormSample& sample, const NormElement<Number>& element) {
  return multiply_add(normalized(sample, element), element.scale, element.shift);
}

template <class Number>
TALLY_FORMULA Number where_active(const NormSample& sample, const NormElement<Number>& element,
                                  Number value) {
  return choose(Number(sample.floor) < before_relu(sample, element), value, Number(0.0F));
}

template <class Number>
struct NormTerms {
  Number at[kMostSampleSums];
};

/// An element's share in the first pass's sums.
template <int Order, class Number>
TALLY_FORMULA NormTerms<Number> norm_terms(const NormSample& sample, const NormElement<Number>& element) {
  const Number x = normalized(sample, element);
  if constexpr (Order == 0) {
    return {{x, x * x}};
  } else {
    const Number g = where_active(sample, element, element.dy) * element.scale;
    return {{g, g * x, element.last, element.last * x, element.last * g}};
  }
}

template <class Number>
struct NormResults {
  Number stored[2];
  /// Its share in the sums for its channel.
  Number summed[2];
};

template <int Order, class Number>
TALLY_FORMULA NormResults<Number> norm_results(const NormSample& sample, const NormElement<Number>& element) {
  if constexpr (Order == 0) {
    const Number y = before_relu(sample, element);
    return {{choose(y < Number(sample.floor), Number(sample.floor), y)}, {}};
  } else {
    const float r = sample.inverse_deviation;
    const auto [mean_g, mean_gx, mean_v, mean_vx, mean_vg] = sample.means;
    const Number x = normalized(sample, element);
    const Number dy = where_active(sample, element, element.dy);
    const Number dx = (dy * element.scale - Number(mean_g) - x * Number(mean_gx)) * Number(r);
    if constexpr (Order == 1) {
      return {{dx + element.last}, {dy * x, dy}};
    } else {
      const Number for_g = (element.last - Number(mean_v) - x * Number(mean_vx)) * Number(r);
      const float along_x = r * (mean_vg - mean_v * mean_g - mean_vx * mean_gx);
      const Number for_x =
          (dx * Number(mean_vx) + for_g * Number(mean_gx) + x * Number(along_x)) * Number(-r);
      return {{for_x, where_active(sample, element, for_g * element.scale)}, {for_g * dy}};
    }
  }
}
