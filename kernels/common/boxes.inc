// What decoding, matching and sampling do for one box. Included as formulas.inc is, after engine/ops/boxes.h.
// Each struct is made from its node, and `on` gives it a launch's addresses.

#include "kernels/common/box_overlap.inc"

TALLY_FORMULA float intersection_over_union(const Box& a, const Box& b) {
  const Overlap<float> overlap = overlap_of(a, b);
  return overlap.shared > 0 ? overlap.shared / overlap.joint : 0;
}

struct Decoding {
  int64_t images, count, chosen;
  const Box *references = nullptr, *offsets = nullptr;
  const int* order = nullptr;
  const float* sizes = nullptr;
  Box* result = nullptr;

  explicit Decoding(const Node& node)
      : images(node.inputs[0].dim(0)), count(node.inputs[0].dim(1)), chosen(node.inputs[2].dim(1)) {}

  Decoding on(const Operands& operands) const {
    Decoding bound = *this;
    bound.references = operands.input<Box>(0);
    bound.offsets = operands.input<Box>(1);
    bound.order = operands.input<int>(2);
    bound.sizes = operands.input<float>(3);
    bound.result = operands.output<Box>();
    return bound;
  }
};

TALLY_FORMULA void decode_axis(float& from, float& to, float shift, float log_ratio, float limit) {
  const float centre = (from + to) / 2 + shift * (to - from);
  const float half = smaller(expf(log_ratio), static_cast<float>(kMostBoxGrowth)) * (to - from) / 2;
  from = smaller(larger(centre - half, 0.0F), limit);
  to = smaller(larger(centre + half, 0.0F), limit);
}

TALLY_FORMULA void decode_box(const Decoding& work, int64_t at) {
  const int64_t image = at / work.chosen;
  const int place = work.order[at];
  Box box{};
  if (place >= 0 && place < work.count) {
    box = work.references[image * work.count + place];
    const Box offsets = work.offsets[image * work.count + place];
    decode_axis(box.left, box.right, offsets.left, offsets.right, work.sizes[2 * image]);
    decode_axis(box.top, box.bottom, offsets.top, offsets.bottom, work.sizes[2 * image + 1]);
  }
  work.result[at] = box;
}

struct Matching {
  int64_t images, count, truth_count;
  float foreground, background;
  bool promotes_best;
  const Box *candidates = nullptr, *truths = nullptr;
  /// Each truth's largest overlap with a candidate, which must be ready if the best are promoted.
  float* best = nullptr;
  int* result = nullptr;

  explicit Matching(const Node& node)
      : images(node.inputs[0].dim(0)),
        count(node.inputs[0].dim(1)),
        truth_count(node.inputs[1].dim(1)),
        foreground(static_cast<float>(node.as<MatchAttributes>().foreground)),
        background(static_cast<float>(node.as<MatchAttributes>().background)),
        promotes_best(node.as<MatchAttributes>().promotes_best) {}

  int64_t workspace_bytes() const { return images * truth_count * size_of(DType::f32); }

  Matching on(const Operands& operands) const {
    Matching bound = *this;
    bound.candidates = operands.input<Box>(0);
    bound.truths = operands.input<Box>(1);
    bound.best = static_cast<float*>(operands.workspace);
    bound.result = operands.output<int>();
    return bound;
  }
};

/// Of a truth with its image's candidates `first`, `first + step` and so on.
TALLY_FORMULA float best_overlap(const Matching& work, int64_t truth, int64_t first, int64_t step) {
  const Box box = work.truths[truth];
  const Box* candidates = work.candidates + truth / work.truth_count * work.count;
  float best = 0;
  if (is_padding(box)) return best;
  for (int64_t at = first; at < work.count; at += step) {
    const Box candidate = candidates[at];
    best = larger(best, intersection_over_union(candidate, box));
  }
  return best;
}

TALLY_FORMULA void match_box(const Matching& work, int64_t at) {
  // The compiler may round one overlap differently here and in best_overlap.
  constexpr float kTie = 1 - 5e-7F;
  const Box candidate = work.candidates[at];
  const int64_t first = at / work.count * work.truth_count;
  float largest = 0;
  int nearest = kBackgroundMatch;
  bool is_best = false;
  for (int truth = 0; truth < work.truth_count; ++truth) {
    const Box box = work.truths[first + truth];
    const float overlap = is_padding(box) ? 0 : intersection_over_union(candidate, box);
    if (overlap == 0) continue;
    is_best = is_best || (work.promotes_best && overlap >= kTie * work.best[first + truth]);
    if (overlap > largest) {
      largest = overlap;
      nearest = truth;
    }
  }
  const int rest = largest < work.background && !is_padding(candidate) ? kBackgroundMatch : kIgnoredMatch;
  work.result[at] = is_best || largest >= work.foreground ? nearest : rest;
}

struct Sampling {
  int64_t images, count, truth_count, ordered, capacity, most_foreground;
  const Box *candidates = nullptr, *truths = nullptr;
  const int *classes = nullptr, *matches = nullptr, *order = nullptr;
  int *rows = nullptr, *labels = nullptr;
  Box *boxes = nullptr, *offsets = nullptr;

  explicit Sampling(const Node& node)
      : images(node.inputs[0].dim(0)),
        count(node.inputs[0].dim(1)),
        truth_count(node.inputs[1].dim(1)),
        ordered(node.inputs[4].dim(1)),
        capacity(node.as<SampleAttributes>().capacity),
        most_foreground(node.as<SampleAttributes>().most_foreground) {}

  Sampling on(const Operands& operands) const {
    Sampling bound = *this;
    bound.candidates = operands.input<Box>(0);
    bound.truths = operands.input<Box>(1);
    bound.classes = operands.input<int>(2);
    bound.matches = operands.input<int>(3);
    bound.order = operands.input<int>(4);
    bound.rows = operands.output<int>(0);
    bound.labels = operands.output<int>(1);
    bound.boxes = operands.output<Box>(2);
    bound.offsets = operands.output<Box>(3);
    return bound;
  }
};

/// The batch's row at a place of an image's foreground or background order; -1 unless it is of that kind.
TALLY_FORMULA int64_t ordered_row(const Sampling& work, int64_t image, bool foreground, int64_t place) {
  if (place >= work.ordered) return -1;
  const int candidate = work.order[(2 * image + (foreground ? 0 : 1)) * work.ordered + place];
  if (candidate < 0 || candidate >= work.count) return -1;
  const int64_t row = image * work.count + candidate;
  const int match = work.matches[row];
  return (foreground ? match >= 0 && match < work.truth_count : match == kBackgroundMatch) ? row : -1;
}

/// Where the image's foreground samples end, as far as the places `first`, `first + step` and so on show.
TALLY_FORMULA int64_t foreground_end(const Sampling& work, int64_t image, int64_t first, int64_t step) {
  for (int64_t place = first; place < work.most_foreground; place += step) {
    if (ordered_row(work, image, true, place) < 0) return place;
  }
  return work.most_foreground;
}

TALLY_FORMULA Box offsets_from(const Box& reference, const Box& box) {
  if (is_padding(reference) || is_padding(box)) return {};
  const float width = reference.right - reference.left;
  const float height = reference.bottom - reference.top;
  return {((box.left - reference.left) + (box.right - reference.right)) / (2 * width),
          ((box.top - reference.top) + (box.bottom - reference.bottom)) / (2 * height),
          logf((box.right - box.left) / width), logf((box.bottom - box.top) / height)};
}

TALLY_FORMULA void write_sample(const Sampling& work, int64_t image, int64_t place,
                                int64_t foreground_count) {
  const bool foreground = place < foreground_count;
  const int64_t row = ordered_row(work, image, foreground, foreground ? place : place - foreground_count);
  const Box box = row < 0 ? Box{} : work.candidates[row];
  const int64_t at = image * work.capacity + place;
  work.rows[at] = static_cast<int>(row);
  work.boxes[at] = box;
  if (foreground) {
    const int64_t truth = image * work.truth_count + work.matches[row];
    work.labels[at] = work.classes[truth];
    work.offsets[at] = offsets_from(box, work.truths[truth]);
  } else {
    work.labels[at] = row < 0 ? -1 : 0;
    work.offsets[at] = Box{};
  }
}
