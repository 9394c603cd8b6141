#include "engine/ops/boxes.h"

#include <algorithm>
#include <limits>

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

constexpr ValueRange kSampleCoordinates{0, 100};

/// Checks that the node's first `lists` inputs are boxes of the same images, and gives their number.
int64_t image_count(const Node& node, int lists) {
  for (int input = 0; input < lists; ++input) {
    const Tensor& boxes = node.inputs.at(input);
    require(boxes.dtype() == DType::f32 && boxes.rank() == 3 && boxes.dim(2) == 4 &&
                boxes.dim(0) == node.inputs[0].dim(0),
            "input {} must be f32[images, boxes, 4]", input);
    require(boxes.type().count() <= std::numeric_limits<int32_t>::max(),
            "there are too many boxes to number");
  }
  return node.inputs[0].dim(0);
}

void require_order(const Tensor& order, int64_t rows) {
  require(order.dtype() == DType::i32 && order.rank() == 2 && order.dim(0) == rows,
          "the order must be an i32 matrix of {} rows", rows);
}

/// One integer for each of the boxes.
TensorType numbers_for(const Tensor& boxes) { return {DType::i32, {boxes.dim(0), boxes.dim(1)}}; }

ValueRange places_in(const Tensor& boxes) { return {0, static_cast<double>(boxes.dim(1))}; }

Types infer_decoding(const Node& node) {
  const int64_t images = image_count(node, 2);
  require(node.inputs[1].shape() == node.inputs[0].shape(), "each reference needs its offsets");
  require_order(node.inputs.at(2), images);
  require(node.inputs.at(3).type() == TensorType{DType::f32, {images, 2}},
          "the sizes must be f32[images, 2]");
  return {{DType::f32, {images, node.inputs[2].dim(1), 4}}};
}

Types infer_suppression(const Node& node) {
  const int64_t images = image_count(node, 1);
  require(node.inputs[0].dim(1) <= kMostBoxesToSuppress, "an image may have at most {} boxes",
          kMostBoxesToSuppress);
  return {{DType::i32, {images * node.as<SuppressionAttributes>().capacity}}};
}

Types infer_sampling(const Node& node) {
  const int64_t images = image_count(node, 2);
  const auto& [capacity, most_foreground] = node.as<SampleAttributes>();
  require(node.inputs.at(2).type() == numbers_for(node.inputs[1]), "each truth needs an i32 class");
  require(node.inputs.at(3).type() == numbers_for(node.inputs[0]), "each candidate needs an i32 match");
  require_order(node.inputs.at(4), 2 * images);
  require(0 <= most_foreground && most_foreground <= capacity, "the foreground must fit the capacity");
  const TensorType numbers{DType::i32, {images * capacity}};
  return {numbers, numbers, {DType::f32, {images, capacity, 4}}, {DType::f32, {images * capacity, 4}}};
}

std::optional<ValueRange> only_boxes(const Node&, int) { return kSampleCoordinates; }

}  // namespace

const Op kDecodeBoxes{
    .name = "decode_boxes",
    .infer = infer_decoding,
    .constant_inputs = [](const Node&) { return std::vector{0, 1, 3}; },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      return std::array{kSampleCoordinates, ValueRange{-1, 1}, places_in(node.inputs[0]), ValueRange{70, 100}}
          .at(input);
    },
};

const Op kSuppressBoxes{.name = "suppress_boxes", .infer = infer_suppression, .input_range = only_boxes};

const Op kMatchBoxes{
    .name = "match_boxes",
    .infer =
        [](const Node& node) {
          image_count(node, 2);
          return Types{numbers_for(node.inputs[0])};
        },
    .input_range = only_boxes,
};

const Op kSampleBoxes{
    .name = "sample_boxes",
    .infer = infer_sampling,
    .constant_inputs = [](const Node&) { return std::vector{0, 1}; },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      const ValueRange matches{kIgnoredMatch - 1, places_in(node.inputs[1]).high};
      return std::array{kSampleCoordinates, kSampleCoordinates, ValueRange{1, 21}, matches,
                        places_in(node.inputs[0])}
          .at(input);
    },
};

Tensor decode_boxes(Tensor references, Tensor offsets, Tensor order, Tensor sizes) {
  return record(kDecodeBoxes, {references, offsets, order, sizes}).output();
}

Tensor suppress_boxes(Tensor boxes, const SuppressionAttributes& attributes) {
  return record(kSuppressBoxes, {boxes}, attributes).output();
}

Tensor match_boxes(Tensor candidates, Tensor truths, const MatchAttributes& attributes) {
  return record(kMatchBoxes, {candidates, truths}, attributes).output();
}

BoxSamples sample_boxes(Tensor candidates, Tensor truths, Tensor classes, Tensor matches, Tensor keys,
                        const SampleAttributes& attributes) {
  const Tensor foreground = keys * less(kBackgroundMatch, matches);
  const Tensor background = select(matches - kBackgroundMatch, 0.0, keys);
  const Tensor both = reshape(concat({foreground, background}, 1), {2 * keys.dim(0), keys.dim(1)});
  const Tensor order = top_k(both, std::min(attributes.capacity, keys.dim(1))).columns;
  const Node& node = record(kSampleBoxes, {candidates, truths, classes, matches, order}, attributes);
  return {node.output(0), node.output(1), node.output(2), node.output(3)};
}

}  // namespace tally
