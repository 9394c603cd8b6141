#include "engine/nn/convolution.h"

namespace tally {

Convolution::Convolution(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
                         const Window& window, const ConvolutionOptions& options)
    : window_(window) {
  const auto or_default = [&](const Initialization& given) {
    return given ? given : uniform_by_fan_in(window.size.area() * in);
  };
  filter_ = &store.add_weight(name + ".weight", {out, window.size.height, window.size.width, in},
                              or_default(options.start));
  filter_->file_axes = {0, 3, 1, 2};
  if (options.bias) bias_ = &store.add_weight(name + ".bias", {out}, or_default(options.bias_start));
}

Tensor Convolution::operator()(Tensor images) const {
  Graph& graph = images.graph();
  const Scope scope(graph, name());
  return convolve(images, graph.read(*filter_, images.dtype()), window_, bias(graph));
}

}  // namespace tally
