#include "models/vision/pixels.h"

#include "datasets/image/image.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally::vision {
namespace {

/// One value a colour, repeated along a row of pixels.
Variable* add_colours(ParameterStore& store, std::string name, int64_t width,
                      std::function<double(int64_t)> of_colour) {
  return &store.add_state(std::move(name), {DType::f32, {width * kImageChannels}}, Category::input,
                          [of_colour = std::move(of_colour)](int64_t first, std::span<double> values) {
                            for (double& value : values) value = of_colour(first++ % kImageChannels);
                          });
}

}  // namespace

PixelNormalizer::PixelNormalizer(ParameterStore& store, const Colour& mean, const Colour& deviation,
                                 int64_t widest)
    : scale_(add_colours(store, "input.scale", widest,
                         [=](int64_t colour) { return 1 / (255 * deviation.at(colour)); })),
      shift_(add_colours(store, "input.shift", widest,
                         [=](int64_t colour) { return -mean.at(colour) / deviation.at(colour); })) {}

Tensor PixelNormalizer::operator()(Tensor pixels) const {
  Graph& graph = pixels.graph();
  const Scope scope(graph, scale_->layer());
  const int64_t row = pixels.dim(2) * kImageChannels;
  const auto for_row = [&](Variable* colours) {
    const Tensor all = graph.read(*colours);
    return all.dim(0) == row ? all : split(all, {row, all.dim(0) - row})[0];
  };
  const Tensor rows = reshape(pixels, {pixels.dim(0) * pixels.dim(1), row});
  return reshape(cast(rows * for_row(scale_) + for_row(shift_), graph.dtype()), pixels.shape());
}

}  // namespace tally::vision
