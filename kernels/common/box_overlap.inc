// Boxes and their overlaps, for floats and for vectors of them. Included as formulas.inc is.

TALLY_FORMULA float choose(bool holds, float yes, float no) { return holds ? yes : no; }

/// Both pass on a NaN in `a`.
template <class Number>
TALLY_FORMULA Number larger(Number a, Number b) {
  return choose(a < b, b, a);
}
template <class Number>
TALLY_FORMULA Number smaller(Number a, Number b) {
  return choose(b < a, b, a);
}

template <class Number>
struct alignas(16) alignas(Number) BoxOf {
  Number left, top, right, bottom;
};
using Box = BoxOf<float>;

TALLY_FORMULA bool is_padding(const Box& box) { return !(box.left < box.right && box.top < box.bottom); }

template <class Number>
struct Overlap {
  Number shared, joint;
};

template <class Number>
TALLY_FORMULA Overlap<Number> overlap_of(const BoxOf<Number>& a, const BoxOf<Number>& b) {
  const Number zero(0.0F);
  const Number shared = larger(smaller(a.right, b.right) - larger(a.left, b.left), zero) *
                        larger(smaller(a.bottom, b.bottom) - larger(a.top, b.top), zero);
  return {shared, (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top) - shared};
}

/// Whether intersection over union is above the limit, without a division.
template <class Number>
TALLY_FORMULA auto overlap_exceeds(const BoxOf<Number>& a, const BoxOf<Number>& b, Number limit) {
  const Overlap<Number> overlap = overlap_of(a, b);
  return limit * overlap.joint < overlap.shared;
}
