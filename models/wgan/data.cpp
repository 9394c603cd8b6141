#include "models/wgan/data.h"

#include "datasets/shuffle.h"
#include "models/wgan/network.h"

namespace tally {
namespace {

/// A stretch of one fixed shuffling of another set.
class ImageShare final : public ImageSet {
 public:
  ImageShare(std::shared_ptr<const ImageSet> all, int64_t first, int64_t size)
      : all_(std::move(all)), first_(first), size_(size) {}

  int64_t size() const override { return size_; }
  int32_t label(int64_t index) const override { return all_->label(place(index)); }
  std::string name(int64_t index) const override { return all_->name(place(index)); }
  void load(int64_t index, const ImageTransform& transform, const Random& random,
            std::span<uint8_t> out) const override {
    all_->load(place(index), transform, random, out);
  }

 private:
  int64_t place(int64_t index) const { return shuffled(Random(0), first_ + index, all_->size()); }

  std::shared_ptr<const ImageSet> all_;
  int64_t first_, size_;
};

HostTensor draw(Shape shape, int64_t first_row, const Random& random,
                float (Random::*distribution)(uint64_t) const) {
  HostTensor values({DType::f32, std::move(shape)});
  uint64_t position = first_row * values.type.count() / values.type.shape[0];
  for (float& value : values.elements<float>()) value = (random.*distribution)(position++);
  return values;
}

std::string numbered(const char* name, int64_t update) { return fmt::format("{}.{}", name, update); }

}  // namespace

WganImages read_wgan_images(const std::filesystem::path& folder, int64_t most_held_out) {
  ImageData data = read_unlabelled_images(folder);
  const int64_t total = data.train->size();
  const int64_t held_out = std::min(total / 10, most_held_out);
  if (held_out == 0) return {data.train, nullptr, data.notes};
  data.notes.push_back(
      fmt::format("{} of {} images are held out for the critic's distance.", held_out, total));
  return {std::make_shared<ImageShare>(data.train, held_out, total - held_out),
          std::make_shared<ImageShare>(data.train, 0, held_out), data.notes};
}

WganImages synthetic_wgan_images(int64_t train, int64_t held_out, uint64_t seed) {
  constexpr int64_t kPatterns = 10;
  const ImageData data = synthetic_images(kPatterns, train, held_out, seed);
  return {data.train, data.valid, data.notes};
}

HostTensor draw_noise(const Random& random, int64_t rows, int64_t first) {
  return draw({rows, WganSizes::kNoise}, first, random, &Random::normal);
}

WganBatches::WganBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options,
                         int64_t epoch_steps)
    : images_(images, options),
      batch_size_(options.batch_size),
      critic_updates_(options.draws),
      steps_per_epoch_(epoch_steps > 0 ? epoch_steps : ceil_div(images_.steps_per_epoch(), options.draws)),
      random_(Random(options.seed).fork("wgan")) {}

Batch WganBatches::next() {
  Batch batch{.units = static_cast<double>(critic_updates_ * batch_size_)};
  for (int64_t update = 0; update < critic_updates_; ++update) {
    Batch real = images_.next();
    batch.step = real.step;
    batch.samples_before = real.samples_before;
    const Random own = random_.fork(real.step).fork(update);
    batch.tensors[numbered("images", update)] = std::move(real.tensors.at("images"));
    batch.tensors[numbered("noise", update)] =
        draw_noise(own.fork("noise"), batch_size_, real.samples_before);
    batch.tensors[numbered("mixing", update)] =
        draw({batch_size_}, real.samples_before, own.fork("mixing"), &Random::uniform);
  }
  batch.tensors["noise"] =
      draw_noise(random_.fork(batch.step).fork("noise"), batch_size_, batch.samples_before);
  batch.epoch = batch.step / steps_per_epoch_;
  return batch;
}

HostTensors critic_inputs(const Batch& batch, int64_t update) {
  HostTensors inputs;
  for (const char* name : {"images", "noise", "mixing"}) {
    inputs[numbered(name, 0)] = batch.tensors.at(numbered(name, update));
  }
  return inputs;
}

}  // namespace tally
