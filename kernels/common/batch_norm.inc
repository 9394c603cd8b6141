// The scalar maths of batch norm; see formulas.inc for how to include it. `Number` also needs `<` and choose.

/// What the elementwise steps need to know of a channel.
template <class Number>
struct NormChannel {
  Number mean, scale, bias;
  /// Of dx's line in x - mean, which comes through the statistics.
  Number intercept, slope;

  TALLY_FORMULA Number affine(Number x) const { return (x - mean) * scale + bias; }
};

/// `read` loads a channel's value from one of the part's f32 vectors.
template <class Math, class Number, class Part, class Read>
TALLY_FORMULA NormChannel<Number> norm_channel(const Part& part, const Read& read) {
  const Number zero(0.0F);
  const Number inverse_deviation = Number(1.0F) / Math::sqrt(read(part.variance) + Number(part.epsilon));
  NormChannel<Number> channel{read(part.mean), read(part.weight) * inverse_deviation, read(part.bias), zero,
                              zero};
  if (part.count != nullptr) {
    const Number share(1 / *part.count);
    channel.intercept = read(part.bias_gradient) * share;
    channel.slope = read(part.weight_gradient) * share * inverse_deviation;
  }
  return channel;
}

template <class Number>
struct NormActivation {
  Number low, high;

  /// Passes NaN on.
  TALLY_FORMULA Number operator()(Number value) const {
    return choose(value < low, low, choose(high < value, high, value));
  }
  TALLY_FORMULA Number gradient(Number value, Number dy) const {
    return choose(low < value, choose(value < high, dy, Number(0.0F)), Number(0.0F));
  }
};

/// `second` is dy for the gradient, and else the residual.
template <bool Gradient, class Number>
TALLY_FORMULA Number norm_element(const NormChannel<Number>& channel,
                                  const NormActivation<Number>& activation, Number x, Number second) {
  if (!Gradient) return activation(channel.affine(x) + second);
  const Number through_statistics = (x - channel.mean) * channel.slope + channel.intercept;
  return (activation.gradient(channel.affine(x), second) - through_statistics) * channel.scale;
}

/// What is known of some of a channel's rows. For the moments: their mean, and their squared distances from
/// it. For the gradient: the sums of dy (x - mean) and of dy.
template <class Number>
struct NormSummary {
  Number first, second, count;
};

template <class Number>
TALLY_FORMULA Number at_least_one(Number count) {
  return choose(count < Number(1.0F), Number(1.0F), count);
}

/// From sums of x - shift and of its square. With one of the rows as the shift, the variance cannot cancel
/// however large the mean is.
template <class Number>
TALLY_FORMULA NormSummary<Number> moments_from(Number shift, const NormSummary<Number>& sums) {
  const Number offset = sums.first / at_least_one(sums.count);
  return {shift + offset, sums.second - sums.first * offset, sums.count};
}

/// Moments merge by the rule of Chan, Golub and LeVeque.
template <bool Gradient, class Number>
TALLY_FORMULA NormSummary<Number> merged(const NormSummary<Number>& a, const NormSummary<Number>& b) {
  const Number count = a.count + b.count;
  if (Gradient) return {a.first + b.first, a.second + b.second, count};
  const Number distance = b.first - a.first;
  const Number step = distance * (b.count / at_least_one(count));
  return {a.first + step, a.second + b.second + step * a.count * distance, count};
}

/// A reduction's outputs, from the summary of all rows.
template <bool Gradient, class Math, class Number, class Part, class Read>
TALLY_FORMULA NormSummary<Number> norm_results(const NormSummary<Number>& all, const Part& part,
                                               const Read& read) {
  const Number count = at_least_one(all.count);
  if (!Gradient) return {all.first, all.second / count, count};
  return {all.first / Math::sqrt(read(part.variance) + Number(part.epsilon)), all.second, count};
}
