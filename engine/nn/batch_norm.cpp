#include "engine/nn/batch_norm.h"

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally {

BatchNorm::BatchNorm(ParameterStore& store, const std::string& name, int64_t channels,
                     const BatchNormOptions& options)
    : options_(options) {
  const auto add = [&](const char* part, double start, bool trained) {
    return trained ? &store.add_weight(name + part, {channels}, constant(start))
                   : &store.add_statistic(name + part, {channels}, constant(start));
  };
  weight_ = add(".weight", 1, !options.frozen);
  bias_ = add(".bias", 0, !options.frozen);
  running_mean_ = add(".running_mean", 0, false);
  running_variance_ = add(".running_var", 1, false);
}

Tensor BatchNorm::operator()(Tensor x, NormMode mode, const NormTail& tail) const {
  Graph& graph = x.graph();
  const Scope scope(graph, weight_->layer());
  const Tensor weight = graph.read(*weight_);
  const Tensor bias = graph.read(*bias_);
  const Tensor mean = graph.read(*running_mean_);
  const Tensor variance = graph.read(*running_variance_);
  if (mode == NormMode::evaluation) return normalize(x, mean, variance, weight, bias, options_.epsilon, tail);
  const auto [y, moments] = batch_norm(x, weight, bias, options_.epsilon, tail);
  if (mode != NormMode::batch_only) {
    track_moments(mean, variance, moments, mode == NormMode::calibration ? 1 : options_.momentum);
  }
  return y;
}

BatchNorm::Affine BatchNorm::affine(Graph& graph) const {
  const Scope scope(graph, weight_->layer());
  const Tensor scale = graph.read(*weight_) / sqrt(graph.read(*running_variance_) + options_.epsilon);
  return {scale, graph.read(*bias_) - graph.read(*running_mean_) * scale};
}

NormalizedConvolution::NormalizedConvolution(ParameterStore& store, const std::string& convolution_name,
                                             const std::string& norm_name, int64_t in, int64_t out,
                                             const Window& window, const BatchNormOptions& options)
    : convolution(store, convolution_name, in, out, window,
                  {.start = normal(std::sqrt(2 / static_cast<double>(out * window.size.area())))}),
      norm(store, norm_name, out, options) {}

Tensor NormalizedConvolution::operator()(Tensor images, NormMode mode, const NormTail& tail) const {
  Graph& graph = images.graph();
  if (mode != NormMode::evaluation || graph.options().split_fused_ops || tail.mask) {
    return norm(convolution(images), mode, tail);
  }
  const Scope scope(graph, convolution.name());
  const auto [scale, shift] = norm.affine(graph);
  const Tensor filter = convolution.filter(graph) * reshape(scale, {scale.dim(0), 1, 1, 1});
  const Tensor y = convolve(images, cast(filter, images.dtype()), convolution.window(), shift);
  return activate(tail.residual ? y + tail.residual : y, tail.activation);
}

}  // namespace tally
