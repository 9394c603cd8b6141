#include "datasets/image/image_batches.h"

#include "datasets/shuffle.h"

namespace tally {
namespace {

/// `index_of` gives the image for each of the first `count` rows.
Batch make_batch(const ImageSet& images, const ImageBatchOptions& options, int64_t count,
                 const std::function<int64_t(int64_t row)>& index_of, const Random& augmentation) {
  const ImageSize size = options.transform.size();
  HostTensor pixels({DType::u8, {options.batch_size, size.height, size.width, kImageChannels}});
  HostTensor labels({DType::i32, {options.batch_size}});
  for (int64_t row = 0; row < count; ++row) {
    const int64_t index = index_of(row);
    images.load(index, options.transform, augmentation.fork(index),
                pixels.elements<uint8_t>().subspan(row * size.bytes(), size.bytes()));
    labels.elements<int32_t>()[row] = images.label(index);
  }
  Batch batch{.units = static_cast<double>(count)};
  batch.tensors.emplace("images", std::move(pixels));
  batch.tensors.emplace("labels", std::move(labels));
  return batch;
}

int64_t checked_batch_size(const ImageBatchOptions& options) {
  options.transform.validate();
  require<UsageError>(options.batch_size > 0, "a batch cannot have {} images", options.batch_size);
  return options.batch_size;
}

}  // namespace

TrainingImageBatches::TrainingImageBatches(const std::shared_ptr<const ImageSet>& images,
                                           const ImageBatchOptions& options)
    : steps_per_epoch_(images->size() / (checked_batch_size(options) * options.shard.parts())),
      loader_(
          [images, options, steps = steps_per_epoch_](int64_t index) {
            const auto [step, part] = options.shard.place_of(index / options.draws);
            const int64_t draw = step * options.draws + index % options.draws;
            const int64_t epoch = draw / steps,
                          first = (draw % steps * options.shard.parts() + part) * options.batch_size;
            const Random random = Random(options.seed).fork("images").fork(epoch),
                         order = random.fork("order");
            Batch batch = make_batch(
                *images, options, options.batch_size,
                [&](int64_t row) { return shuffled(order, first + row, images->size()); },
                random.fork("augmentation"));
            batch.epoch = epoch;
            batch.step = step;
            batch.samples_before = part * options.batch_size;
            return batch;
          },
          options.threads) {
  require<UsageError>(steps_per_epoch_ > 0, "the {} training images do not fill a batch of {}",
                      images->size(), options.batch_size * options.shard.parts());
}

Batch evaluation_batch(const ImageSet& images, const ImageBatchOptions& options, int64_t first, int64_t end) {
  return make_batch(
      images, options, std::min(options.batch_size, end - first), [&](int64_t row) { return first + row; },
      Random(options.seed));
}

EvaluationImageBatches::EvaluationImageBatches(const std::shared_ptr<const ImageSet>& images,
                                               const ImageBatchOptions& options, int64_t first, int64_t end)
    : loader_(
          [=](int64_t step) {
            return evaluation_batch(*images, options, first + step * options.batch_size, end);
          },
          options.threads, ceil_div(end - first, checked_batch_size(options))) {}

}  // namespace tally
