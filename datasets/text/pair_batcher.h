#pragma once

#include "datasets/batch.h"
#include "datasets/shard.h"
#include "datasets/text/buckets.h"
#include "engine/core/random.h"

namespace tally {

/// std::shuffle differs between standard libraries.
template <class Item>
void shuffle(std::span<Item> items, Random random) {
  for (int64_t last = std::ssize(items) - 1; last > 0; --last) {
    std::swap(items[last], items[random.below(last, last + 1)]);
  }
}

/// "source" and "source_mask", both i32[steps, rows]: the chosen sentences, reversed and padded at the front.
/// Rows past the chosen ones are empty.
HostTensors source_tensors(const Sentences& sources, std::span<const int64_t> chosen, int64_t steps,
                           int64_t rows);

/// The source tensors, with "target_input", "target_labels", "target_mask" and "target_weights" (f32), which
/// are padded at the back. Each real token weighs one over the number of chosen pairs.
Batch make_batch(const Pairs& pairs, std::span<const int64_t> chosen, const Bucket& bucket, int64_t rows);

/// The bucket that the batch was made for.
Bucket bucket_of(const Batch& batch);

/// Deals out each pair once an epoch, in an order that depends on the seed and the epoch alone. Pairs that do
/// not fill a batch of their bucket move up to the next, so at most one batch an epoch has empty rows.
class PairBatcher {
 public:
  /// Each bucket holds the one before, and the last holds every pair. `pairs` must outlive this.
  PairBatcher(const Pairs& pairs, std::vector<Bucket> buckets, int64_t batch_size, uint64_t seed,
              const Shard& shard = {});

  Batch next();

 private:
  struct Slice {
    size_t bucket, first, count;
  };
  void start_epoch(int64_t epoch);

  const Pairs& pairs_;
  std::vector<Bucket> buckets_;
  Shard shard_;
  /// Of a whole step.
  size_t batch_size_;
  Random random_;
  int64_t epoch_ = -1, dealt_ = 0;
  std::vector<int64_t> order_;
  /// The parts of `order_` that this epoch deals, from the last to the first.
  std::vector<Slice> slices_;
};

}  // namespace tally
