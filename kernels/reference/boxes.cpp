#include "engine/ops/boxes.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

/// Along axis 0 or 1, a box runs from `[axis]` to `[axis + 2]`.
using Box = std::span<const double, 4>;

Box box_at(const Values& boxes, int64_t row) { return Box(&boxes[4 * row], 4); }
double side(Box box, int axis) { return box[axis + 2] - box[axis]; }
double centre(Box box, int axis) { return box[axis] + side(box, axis) / 2; }
bool has_area(Box box) { return side(box, 0) > 0 && side(box, 1) > 0; }

double intersection_over_union(Box a, Box b) {
  if (!has_area(a) || !has_area(b)) return 0;
  double shared = 1;
  for (const int axis : {0, 1})
    shared *= std::max(0.0, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  return shared / (side(a, 0) * side(a, 1) + side(b, 0) * side(b, 1) - shared);
}

Outputs decode(const Node& node, const Inputs& inputs) {
  const int64_t count = node.inputs[0].dim(1);
  Values boxes(node.types[0].count());
  for (int64_t at = 0; at < std::ssize(inputs[2]); ++at) {
    const int64_t image = at / node.inputs[2].dim(1);
    const auto place = static_cast<int64_t>(inputs[2][at]);
    if (place < 0 || place >= count) continue;
    const Box reference = box_at(inputs[0], image * count + place);
    const Box offsets = box_at(inputs[1], image * count + place);
    for (const int axis : {0, 1}) {
      const double middle = centre(reference, axis) + offsets[axis] * side(reference, axis);
      const double length = std::min(std::exp(offsets[axis + 2]), kMostBoxGrowth) * side(reference, axis);
      boxes[4 * at + axis] = std::clamp(middle - length / 2, 0.0, inputs[3][2 * image + axis]);
      boxes[4 * at + axis + 2] = std::clamp(middle + length / 2, 0.0, inputs[3][2 * image + axis]);
    }
  }
  return {boxes};
}

Outputs suppress(const Node& node, const Inputs& inputs) {
  const auto& attributes = node.as<SuppressionAttributes>();
  const int64_t count = node.inputs[0].dim(1);
  Values rows;
  for (int64_t image = 0; image < node.inputs[0].dim(0); ++image) {
    std::vector<int64_t> kept;
    for (int64_t row = image * count; row < (image + 1) * count; ++row) {
      const Box box = box_at(inputs[0], row);
      const auto conflicts = [&](int64_t other) {
        return intersection_over_union(box, box_at(inputs[0], other)) > attributes.overlap;
      };
      if (has_area(box) && std::ranges::none_of(kept, conflicts)) kept.push_back(row);
    }
    kept.resize(attributes.capacity, -1);
    rows.append_range(kept);
  }
  return {rows};
}

Outputs match(const Node& node, const Inputs& inputs) {
  const auto& [foreground, background, promotes_best] = node.as<MatchAttributes>();
  const int64_t count = node.inputs[0].dim(1);
  const int64_t truths = node.inputs[1].dim(1);
  std::vector<Values> overlaps(node.types[0].count());
  Values best(node.inputs[1].dim(0) * truths);
  for (int64_t row = 0; row < std::ssize(overlaps); ++row) {
    for (int64_t truth = row / count * truths; truth < (row / count + 1) * truths; ++truth) {
      overlaps[row].push_back(intersection_over_union(box_at(inputs[0], row), box_at(inputs[1], truth)));
      best[truth] = std::max(best[truth], overlaps[row].back());
    }
  }

  Values matches(overlaps.size(), kIgnoredMatch);
  for (int64_t row = 0; row < std::ssize(overlaps); ++row) {
    if (!has_area(box_at(inputs[0], row))) continue;
    const Values& own = overlaps[row];
    const auto largest = std::ranges::max_element(own);
    bool is_best = false;
    for (int64_t truth = 0; truth < truths; ++truth)
      is_best = is_best || (own[truth] > 0 && own[truth] == best[row / count * truths + truth]);
    if (*largest < background) matches[row] = kBackgroundMatch;
    if (*largest >= foreground || (promotes_best && is_best))
      matches[row] = static_cast<double>(largest - own.begin());
  }
  return {matches};
}

Outputs sample(const Node& node, const Inputs& inputs) {
  const auto& [capacity, most_foreground] = node.as<SampleAttributes>();
  const int64_t count = node.inputs[0].dim(1);
  const int64_t ordered = node.inputs[4].dim(1);
  const Values& matches = inputs[3];
  const int64_t samples = node.types[0].count();
  Values rows(samples, -1), labels(samples, -1), boxes(4 * samples), offsets(4 * samples);
  for (int64_t image = 0; image < node.inputs[0].dim(0); ++image) {
    const auto row_at = [&](int64_t order, int64_t place) {
      return image * count + static_cast<int64_t>(inputs[4][(2 * image + order) * ordered + place]);
    };
    int64_t at = image * capacity;
    const auto take = [&](int64_t row, double label) {
      rows[at] = static_cast<double>(row);
      labels[at] = label;
      std::ranges::copy(box_at(inputs[0], row), &boxes[4 * at]);
    };
    for (int64_t place = 0; place < std::min(most_foreground, ordered); ++place, ++at) {
      const int64_t row = row_at(0, place);
      if (matches[row] < 0) break;
      const int64_t truth = image * node.inputs[1].dim(1) + static_cast<int64_t>(matches[row]);
      take(row, inputs[2][truth]);
      const Box from = box_at(inputs[0], row);
      const Box to = box_at(inputs[1], truth);
      for (int axis = 0; axis < 2 && has_area(from) && has_area(to); ++axis) {
        offsets[4 * at + axis] = (centre(to, axis) - centre(from, axis)) / side(from, axis);
        offsets[4 * at + axis + 2] = std::log(side(to, axis) / side(from, axis));
      }
    }
    for (int64_t place = 0; place < ordered && at < (image + 1) * capacity; ++place, ++at) {
      if (matches[row_at(1, place)] == kBackgroundMatch) take(row_at(1, place), 0);
    }
  }
  return {rows, labels, boxes, offsets};
}

const RegisterReference kBoxOps(
    {{&kDecodeBoxes, decode}, {&kSuppressBoxes, suppress}, {&kMatchBoxes, match}, {&kSampleBoxes, sample}});

}  // namespace
}  // namespace tally::reference
