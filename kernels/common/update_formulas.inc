// The optimizers' maths for one element. Included as formulas.inc is, after engine/ops/update.h.

/// The attributes in fp32. The rates are 1 - beta, taken in double precision: from a float beta, the second
/// loses four digits.
struct UpdateSettings {
  float momentum, first_rate, second_rate, epsilon, clip_norm, weight_decay;
  bool nesterov;

  explicit UpdateSettings(const UpdateAttributes& given)
      : momentum(static_cast<float>(given.beta1)),
        first_rate(static_cast<float>(1 - given.beta1)),
        second_rate(static_cast<float>(1 - given.beta2)),
        epsilon(static_cast<float>(given.epsilon)),
        clip_norm(static_cast<float>(given.clip_norm)),
        weight_decay(static_cast<float>(given.weight_decay)),
        nesterov(given.nesterov) {}
};

/// What all elements of one update share.
struct UpdateFactors {
  UpdateSettings settings;
  float gradient_scale, step_size, inverse_root_correction;
};

template <UpdateRule Rule>
TALLY_FORMULA UpdateFactors update_factors(const UpdateSettings& settings, float squared_norm, float step,
                                           float learning_rate) {
  const float ratio = settings.clip_norm / (sqrtf(squared_norm) + 1e-6F);
  UpdateFactors factors{settings, ratio > 1 ? 1 : ratio, learning_rate, 1};
  if constexpr (Rule == UpdateRule::adam) {
    factors.step_size /= -expm1f(step * log1pf(-settings.first_rate));
    factors.inverse_root_correction /= sqrtf(-expm1f(step * log1pf(-settings.second_rate)));
  }
  return factors;
}

/// `values` holds the weight, its gradient and its moments.
template <UpdateRule Rule, class Math, class Number>
TALLY_FORMULA void update_element(const UpdateFactors& factors, Number (&values)[inputs_a_tensor(Rule)]) {
  const UpdateSettings& settings = factors.settings;
  const Number gradient =
      values[1] * Number(factors.gradient_scale) + values[0] * Number(settings.weight_decay);
  Number direction = gradient;
  if constexpr (Rule == UpdateRule::sgd) {
    direction = values[2] = values[2] * Number(settings.momentum) + gradient;
    if (settings.nesterov) direction = direction * Number(settings.momentum) + gradient;
  } else {
    if constexpr (Rule == UpdateRule::adam) {
      direction = values[2] = values[2] + (gradient - values[2]) * Number(settings.first_rate);
    }
    Number& square = values[inputs_a_tensor(Rule) - 1];
    square = square + (gradient * gradient - square) * Number(settings.second_rate);
    direction =
        direction / (Math::sqrt(square) * Number(factors.inverse_root_correction) + Number(settings.epsilon));
  }
  values[0] = values[0] - Number(factors.step_size) * direction;
}
