#pragma once

#include "engine/nn/convolution.h"
#include "engine/nn/layers.h"

// WGAN-GP's residual networks (Gulrajani et al., "Improved Training of Wasserstein GANs", 2017). Images are
// [batch, side, side, 3], with values from -1 to 1.

namespace tally {

struct WganSizes {
  static constexpr int64_t kNoise = 128, kSmallestSide = 4;
  /// A power of two above the smallest.
  int64_t side;
  /// Channels at the full side. They double as the side halves, up to eight times this.
  int64_t width;

  int64_t channels_at(int64_t smaller_side) const {
    return width * std::min<int64_t>(side / smaller_side, 8);
  }
  int64_t smallest_features() const { return kSmallestSide * kSmallestSide * channels_at(kSmallestSide); }
};

/// A norm with a scale and a shift for each channel, and then a ReLU. It keeps no running statistics.
class NormRelu {
 public:
  NormRelu(ParameterStore& store, const std::string& name, int64_t channels);

  Tensor over_batch(Tensor x) const;
  Tensor over_sample(Tensor x) const;

 private:
  Variable *scale_, *shift_;
};

/// The layers of a block that doubles or halves the side.
struct ResidualLayers {
  ResidualLayers(ParameterStore& store, const std::string& name, int64_t in, int64_t middle, int64_t out);

  NormRelu norm1, norm2;
  Convolution conv1, conv2, shortcut;
};

class Generator {
 public:
  static constexpr const char* kPrefix = "generator.";
  Generator(ParameterStore& store, const WganSizes& sizes);

  /// f32[batch, kNoise] -> images
  Tensor operator()(Tensor noise) const;

 private:
  Dense input_;
  std::vector<ResidualLayers> blocks_;
  NormRelu norm_;
  Convolution output_;
};

class Critic {
 public:
  static constexpr const char* kPrefix = "critic.";
  Critic(ParameterStore& store, const WganSizes& sizes);

  /// Images -> f32[batch]. No image's score depends on another image.
  Tensor operator()(Tensor images) const;

 private:
  Convolution input_;
  std::vector<ResidualLayers> blocks_;
  Dense output_;
};

}  // namespace tally
