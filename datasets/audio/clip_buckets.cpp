#include "datasets/audio/clip_buckets.h"

#include <algorithm>
#include <ranges>

namespace tally {

ClipBuckets::ClipBuckets(const Clips& clips, int64_t batch_size, int64_t most)
    : clips_(clips.data()),
      buckets_(clips | std::views::transform(&Clip::frames) | std::ranges::to<std::vector>(), batch_size,
               most) {
  ClipBucket shape{1, 1};
  for (int64_t bucket = 0; bucket < buckets_.count(); ++bucket) {
    for (const int64_t clip : buckets_.samples_of(bucket)) {
      shape = {std::max(shape.frames, clips[clip].frames()),
               std::max<int64_t>(shape.characters, std::ssize(clips[clip].text))};
    }
    shapes_.push_back(shape);
  }
}

ClipBuckets::Members ClipBuckets::batch(Random random, int64_t index) const {
  const auto [bucket, samples] = buckets_.batch(random, index);
  Members members{shapes_[bucket], {}};
  for (const int64_t clip : samples) members.clips.push_back(clips_ + clip);
  return members;
}

}  // namespace tally
