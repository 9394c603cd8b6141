#include "models/faster_rcnn/region_stage.h"

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/pooling.h"
#include "engine/ops/roi_align.h"

namespace tally::faster_rcnn {
namespace {

constexpr int kStage = 3;

/// Applies the layers that read the regions' bins. A bin of a box inside the image is a weighted mean of
/// cells, so RoIAlign commutes with a 1x1 convolution and its frozen norm. Such a layer runs once on the
/// feature map, when that has fewer cells than the regions have bins. At stride 2 it reads a quarter of the
/// bins, and no others are made for it.
class RegionReader {
 public:
  RegionReader(Tensor features, Tensor boxes, int bins, NormMode mode)
      : features_(features), boxes_(boxes), bins_(bins), mode_(mode) {}

  Tensor apply(const NormalizedConvolution& layer, const NormTail& tail) {
    Graph& graph = features_.graph();
    const Window& window = layer.convolution.window();
    const RoiGrid grid{bins_, kCellPixels, static_cast<int>(window.stride.width)};
    const double bins_a_cell = static_cast<double>(boxes_.dim(1) * grid.side() * grid.side()) /
                               static_cast<double>(extent_of(features_).area());
    const bool commutes = window.size.area() == 1 && mode_ == NormMode::evaluation;
    if (graph.options().split_fused_ops || !commutes || bins_a_cell <= 1) {
      if (!all_bins_) all_bins_ = roi_align(features_, boxes_, {bins_, kCellPixels});
      return layer(all_bins_, mode_, tail);
    }
    const Scope scope(graph, layer.convolution.name());
    return activate(roi_align(apply_to_cells(layer, bins_a_cell), boxes_, grid), tail.activation);
  }

 private:
  Tensor apply_to_cells(const NormalizedConvolution& layer, double textbook_ratio) const {
    Graph& graph = features_.graph();
    const auto [scale, shift] = layer.norm.affine(graph);
    const Tensor filter =
        cast(layer.convolution.filter(graph) * reshape(scale, {scale.dim(0), 1, 1, 1}), features_.dtype());
    Origin origin = graph.origin;
    origin.textbook_ratio = textbook_ratio;
    const Scope scope(graph, origin);
    return convolve(features_, filter, Window::centered(1), shift);
  }

  Tensor features_, boxes_, all_bins_;
  int bins_;
  NormMode mode_;
};

}  // namespace

RegionStage::RegionStage(ParameterStore& store, const Form& form) : bins_(form.region_bins) {
  for (int64_t block = 0; block < form.backbone.blocks.at(kStage); ++block) {
    blocks_.emplace_back(store, fmt::format("layer{}.{}", kStage + 1, block), form.backbone, kStage,
                         block == 0, BatchNormOptions{.frozen = true});
  }
}

Tensor RegionStage::operator()(Tensor features, Tensor boxes, NormMode mode) const {
  const Scope scope(features.graph(), "regions");
  RegionReader reader(features, boxes, bins_, mode);
  Tensor x = blocks_[0].on_input(
      [&](const NormalizedConvolution& layer, const NormTail& tail) { return reader.apply(layer, tail); },
      mode);
  for (const vision::ResidualBlock& block : std::span(blocks_).subspan(1)) x = block(x, mode);
  return global_average_pool(x);
}

}  // namespace tally::faster_rcnn
