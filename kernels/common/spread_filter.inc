// The maths of spreading a 3x3 filter over a 4x4 one, and of its adjoint, for one pair of channels. Included
// as formulas.inc is, after engine/ops/spread_filter.h.

template <bool Folds>
inline constexpr int kTapsRead = Folds ? SpreadLayout::kLargeTaps : SpreadLayout::kSmallTaps;

/// The sum of the 2x2 taps that meet in one tap of the result.
template <bool Folds, class Number>
TALLY_FORMULA Number meeting_taps(const Number (&taps)[kTapsRead<Folds>], int tap, float scale) {
  constexpr int kSide = Folds ? 4 : 3;
  constexpr int kResultSide = Folds ? 3 : 4;
  const auto within = [](int place) { return 0 <= place && place < kSide; };
  const int top = tap / kResultSide - (Folds ? 0 : 1);
  const int left = tap % kResultSide - (Folds ? 0 : 1);
  Number total(0.0F);
  for (int corner = 0; corner < 4; ++corner) {
    const int row = top + corner / 2;
    const int column = left + corner % 2;
    if (within(row) && within(column)) total = total + taps[row * kSide + column];
  }
  return total * Number(scale);
}
