#pragma once

#include "engine/graph/graph.h"

// Lists of boxes are f32[images, capacity, 4], as left, top, right and bottom. A box without area is padding,
// so how many there are never has to leave the device. A box's offsets from a reference are the shift of its
// centre, over the reference's width and height, and the logarithms of the ratios of their sides. None of
// these ops has a gradient.

namespace tally {

/// references, offsets (of their shape), order i32[images, chosen], sizes f32[images, 2] -> [images, chosen,
/// 4] The boxes that `order` names, moved by their offsets and cut to the image's width and height.
extern const Op kDecodeBoxes;

/// No side grows by a larger factor, so that a wild offset cannot overflow.
inline constexpr double kMostBoxGrowth = 1000.0 / 16;

/// boxes, best first -> i32[images * capacity]
/// Greedy non-maximum suppression. Each image's survivors as rows of the whole batch, in order, and then -1.
extern const Op kSuppressBoxes;

inline constexpr int64_t kMostBoxesToSuppress = 1 << 16;

struct SuppressionAttributes {
  /// A box goes when its intersection over union with an earlier survivor is above this.
  double overlap;
  int64_t capacity;
  std::string text() const { return fmt::format("{}", overlap); }
};

/// candidates, truths -> i32[images, candidates]
/// The truth that a foreground candidate overlaps most (of equals, the first), or one of these two.
extern const Op kMatchBoxes;

inline constexpr int kBackgroundMatch = -1;
inline constexpr int kIgnoredMatch = -2;

struct MatchAttributes {
  /// Of intersection over union: foreground from the first on, background under the second.
  double foreground, background;
  /// Whether the candidates that overlap a truth most are foreground, however little that is.
  bool promotes_best;
  std::string text() const { return fmt::format("{} {} {}", foreground, background, promotes_best); }
};

/// candidates, truths, classes i32[images, truths], matches, order i32[2 * images, any] -> the fields of
/// BoxSamples An image has two rows of `order`. Its samples are the foreground candidates with which the
/// first starts, and then the background ones of the second.
extern const Op kSampleBoxes;

struct SampleAttributes {
  int64_t capacity, most_foreground;
  std::string text() const { return std::to_string(most_foreground); }
};

struct BoxSamples {
  /// i32[images * capacity]: the candidate's row in the whole batch, or -1 for padding.
  Tensor rows;
  /// i32[images * capacity]: the truth's class, 0 for background, or -1 for padding.
  Tensor labels;
  /// [images, capacity, 4]
  Tensor boxes;
  /// f32[images * capacity, 4]: of the truth from a foreground sample, and otherwise zero.
  Tensor offsets;
};

Tensor decode_boxes(Tensor references, Tensor offsets, Tensor order, Tensor sizes);
Tensor suppress_boxes(Tensor boxes, const SuppressionAttributes& attributes);
Tensor match_boxes(Tensor candidates, Tensor truths, const MatchAttributes& attributes);

/// Takes the foreground candidates with the largest keys, and fills up with the background ones that have the
/// largest. Keys are positive, f32[images, candidates]; random ones make the choice uniform.
BoxSamples sample_boxes(Tensor candidates, Tensor truths, Tensor classes, Tensor matches, Tensor keys,
                        const SampleAttributes& attributes);

}  // namespace tally
