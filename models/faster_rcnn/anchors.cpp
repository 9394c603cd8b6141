#include "models/faster_rcnn/anchors.h"

#include <algorithm>
#include <cmath>

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally::faster_rcnn {
namespace {

/// Corners are whole pixels, so that overlaps which are equal stay equal at any precision.
std::vector<double> anchors_of_first_cell(int64_t smallest_side) {
  constexpr double kCentre = kCellPixels / 2.0;
  std::vector<double> corners;
  for (const double tallness : {0.5, 1.0, 2.0}) {
    for (const int64_t factor : {1, 2, 4}) {
      const auto side = static_cast<double>(smallest_side * factor);
      const double across = std::round(side / std::sqrt(tallness) / 2);
      const double down = std::round(side * std::sqrt(tallness) / 2);
      corners.insert(corners.end(), {kCentre - across, kCentre - down, kCentre + across, kCentre + down});
    }
  }
  return corners;
}

std::vector<double> tabulate(int64_t count, int64_t (*function)(int64_t)) {
  std::vector<double> values(count);
  for (int64_t at = 0; at < count; ++at) values[at] = static_cast<double>(function(at));
  return values;
}

}  // namespace

Variable& add_table(ParameterStore& store, const std::string& name, std::vector<double> values) {
  const TensorType type{DType::f32, {std::ssize(values)}};
  return store.add_state(name, type, Category::input,
                         [table = std::move(values)](int64_t first, std::span<double> out) {
                           std::copy_n(table.begin() + first, out.size(), out.begin());
                         });
}

AnchorGrid::AnchorGrid(ParameterStore& store, int64_t smallest_side)
    : first_cell_(&add_table(store, "anchors.first_cell", anchors_of_first_cell(smallest_side))),
      is_horizontal_(&add_table(store, "anchors.is_horizontal",
                                tabulate(4 * kAnchorsACell, [](int64_t at) { return 1 - at % 2; }))),
      cell_starts_(&add_table(
          store, "anchors.cell_starts",
          tabulate(kLongestSide / kCellPixels + 1, [](int64_t at) { return at * kCellPixels; }))) {}

AnchorGrid::Anchors AnchorGrid::operator()(Extent cells, Tensor sizes) const {
  Graph& graph = sizes.graph();
  const Scope scope(graph, first_cell_->layer());
  const Tensor starts = graph.read(*cell_starts_);
  const auto first_starts = [&](int64_t count) { return split(starts, {count, starts.dim(0) - count})[0]; };
  const Tensor x = reshape(first_starts(cells.width), {cells.width, 1});
  const Tensor y = reshape(first_starts(cells.height), {cells.height, 1, 1});
  const Tensors sides = split_evenly(reshape(sizes, {sizes.dim(0), 1, 1, 2}), 2, 3);
  const Tensor on_image = less(x, sides[0]) * less(y, sides[1]);
  const Tensor boxes = (graph.read(*first_cell_) + select(graph.read(*is_horizontal_), x, y)) * on_image;
  return {reshape(boxes, {sizes.dim(0), cells.area() * kAnchorsACell, 4}), on_image};
}

}  // namespace tally::faster_rcnn
