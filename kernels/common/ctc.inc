// CTC's recursions, for both back ends. Include it as formulas.inc is, after `widen(Element)` is declared.
//
// A path's log weight is the sum of its logits, and the softmax's denominators are taken off at the end. Sums
// grow with the length, so they are doubles; exp and log see only differences, for which floats do.

/// One sample's steps by its states: its labels with a blank before, between and after them.
template <class Element>
struct Lattice {
  const Element* logits;
  const int32_t* labels;
  /// Elements from one step's logits to the next.
  int64_t stride;
  int classes, steps, states;
  bool skipped;

  /// Few enough that such paths weigh nothing, but finite, so that differences are no NaN.
  static constexpr double kNever = -1e300;

  TALLY_FORMULA int symbol(int state) const {
    const int label = state % 2 == 0 ? kBlank : labels[state / 2];
    return 0 <= label && label < classes ? label : kBlank;
  }
  TALLY_FORMULA float logit(int step, int symbol) const { return widen(logits[step * stride + symbol]); }

  TALLY_FORMULA static double log_add(double a, double b, double c) {
    const double larger = a < b ? b : a;
    const double top = larger < c ? c : larger;
    const auto share = [&](double x) { return expf(static_cast<float>(x - top < -200 ? -200 : x - top)); };
    return top + logf(share(a) + share(b) + share(c));
  }

  /// The weight of the paths up to and including this point, from the start (`way` 1) or from the end (-1).
  /// `before` has the same for the step before, and is null at the first.
  TALLY_FORMULA double reach(int step, int state, int way, const double* before) const {
    const int passed = way > 0 ? state : states - 1 - state;
    const int own = symbol(state);
    if (before == nullptr) return (passed < 2 ? 0 : kNever) + logit(step, own);
    const bool can_jump = passed > 1 && symbol(state - 2 * way) != own;
    return log_add(before[state], passed > 0 ? before[state - way] : kNever,
                   can_jump ? before[state - 2 * way] : kNever) +
           logit(step, own);
  }

  /// The weight of all paths, from the forward weights at the last step.
  TALLY_FORMULA double total(const double* last) const {
    return log_add(last[states - 1], states > 1 ? last[states - 2] : kNever, kNever);
  }

  /// The probability that the path is at this point, which both weights include.
  TALLY_FORMULA float occupancy(int step, int state, double forward, double backward, double all) const {
    const double logarithm = forward + backward - logit(step, symbol(state)) - all;
    return logarithm < -80 ? 0 : expf(static_cast<float>(logarithm));
  }

  /// The logarithm of a step's softmax denominator.
  TALLY_FORMULA double normalizer(int step) const {
    float top = logit(step, 0);
    for (int symbol = 1; symbol < classes; ++symbol) top = fmaxf(top, logit(step, symbol));
    double sum = 0;
    for (int symbol = 0; symbol < classes; ++symbol) sum += expf(logit(step, symbol) - top);
    return static_cast<double>(top) + logf(static_cast<float>(sum));
  }
};

/// The inputs of a kCtc node.
template <class Element>
struct CtcBatch {
  const Element* logits;
  const int32_t *lengths, *labels, *label_lengths;
  int steps, batch, classes, most_labels;

  static CtcBatch of(const Node& node) {
    const auto extent = [&](int input, int axis) { return static_cast<int>(node.inputs[input].dim(axis)); };
    return {nullptr, nullptr, nullptr, nullptr, extent(0, 0), extent(0, 1), extent(0, 2), extent(2, 1)};
  }
  CtcBatch bound_to(const Operands& operands) const {
    return {operands.input<Element>(0),
            operands.input<int32_t>(1),
            operands.input<int32_t>(2),
            operands.input<int32_t>(3),
            steps,
            batch,
            classes,
            most_labels};
  }

  constexpr int64_t most_states() const { return 2 * int64_t{most_labels} + 1; }

  /// A skipped sample has no steps.
  TALLY_FORMULA Lattice<Element> lattice(int64_t sample) const {
    const auto clamped = [](int count, int most) { return count < 0 ? 0 : (count < most ? count : most); };
    const int length = clamped(lengths[sample], steps);
    const int count = clamped(label_lengths[sample], most_labels);
    const int32_t* own = labels + sample * most_labels;
    const bool skipped = length < 2 * count && length < ctc_steps_needed(own, count);
    return {logits + sample * classes,
            own,
            int64_t{batch} * classes,
            classes,
            skipped ? 0 : length,
            2 * count + 1,
            skipped};
  }
};
