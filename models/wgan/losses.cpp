#include "models/wgan/losses.h"

#include "engine/ops/ops.h"

namespace tally {
namespace {

constexpr double kMiddleLevel = 127.5;

Origin loss_origin(std::source_location location = std::source_location::current()) {
  return {"loss", Phase::loss, location};
}

Tensor mean(Tensor values) { return sum(values) / static_cast<double>(values.type().count()); }

Tensor negative_mean(Tensor values) {
  const Scope scope(values.graph(), loss_origin());
  return mean(values) * -1.0;
}

Tensor mix(Tensor real, Tensor fake, Tensor mixing) {
  const Scope scope(real.graph(), "mixed");
  const Tensor share = reshape(mixing, {mixing.dim(0), 1, 1, 1});
  return cast(real * (1.0 - share) + fake * share, real.dtype());
}

}  // namespace

Tensor from_pixels(Tensor pixels) {
  const Scope scope(pixels.graph(), "input");
  return cast(pixels / kMiddleLevel - 1.0, pixels.graph().dtype());
}

Tensor to_pixels(Tensor images) { return (cast(images, DType::f32) + 1.0) * kMiddleLevel; }

Tensor score_gaps(const Scoring& critic, Tensor real, Tensor fake) {
  const Scope layer(real.graph(), "critic");
  const Tensor scores = critic(concat({real, fake}));
  const Scope scope(real.graph(), loss_origin());
  const Tensors halves = split_evenly(scores, 2);
  return halves[0] - halves[1];
}

Tensor critic_loss(const Scoring& critic, Tensor real, Tensor fake) {
  return negative_mean(score_gaps(critic, real, fake));
}

Tensor gradient_penalty(const Scoring& critic, Tensor real, Tensor fake, Tensor mixing) {
  // The norm has no derivative at zero. Below this it counts as constant, as PyTorch's does at zero.
  constexpr double kLeastSquare = 1e-30;
  const Tensor mixed = mix(real, fake, mixing);
  const Tensor scores = critic(mixed);
  const Scope scope(real.graph(), loss_origin());
  const Tensor slopes = cast(grad(sum(scores), {mixed})[0], DType::f32);
  const Tensor squares = reshape(slopes * slopes, {mixed.dim(0), mixed.type().count() / mixed.dim(0)});
  const Tensor excess = sqrt(maximum(sum(squares, 1), kLeastSquare)) - 1.0;
  return mean(excess * excess);
}

Tensor generator_loss(const Scoring& critic, Tensor fake) { return negative_mean(critic(fake)); }

}  // namespace tally
