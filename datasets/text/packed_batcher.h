#pragma once

#include <optional>

#include "datasets/batch.h"
#include "datasets/shard.h"
#include "datasets/text/corpus.h"
#include "engine/core/random.h"

// Batches whose sentences lie end to end, one token a row, so that only the last few rows are padding.

namespace tally {

/// What a batch has room for. A target takes one row more than its tokens, for its end.
struct Capacity {
  int64_t source_rows, target_rows, sentences;
  /// The most rows of one sentence.
  int64_t longest;
};

/// The side with more tokens gets `rows`, and the other its share of that; but any one pair fits.
Capacity choose_capacity(const Pairs& pairs, int64_t rows);

/// "source" and "source_positions", i32[rows], and "source_lengths", i32[sentences]. Padding is token -1.
HostTensors pack_sources(const Sentences& sources, std::span<const int64_t> chosen, const Capacity& capacity);

/// Those, the same three for "target", which starts with the start token, and "labels" and "label_weights"
/// (f32), which average over the real tokens. The units are target tokens.
Batch pack_pairs(const Pairs& pairs, std::span<const int64_t> chosen, const Capacity& capacity);

/// All pairs, cut into batches.
class Packing {
 public:
  /// Takes the pairs in a random order, but for looking a little ahead to fill each batch's last rows.
  Packing(const Pairs& pairs, const Capacity& capacity, Random random);

  int64_t size() const { return std::ssize(starts_) - 1; }
  std::span<const int64_t> operator[](int64_t batch) const {
    return std::span(order_).subspan(starts_[batch], starts_[batch + 1] - starts_[batch]);
  }
  int64_t pairs_before(int64_t batch) const { return starts_[batch]; }

 private:
  std::vector<int64_t> order_, starts_{0};
};

/// Deals out each pair once an epoch, in an order that depends on the seed and the epoch alone. The parts of
/// a step are batches that follow each other.
class PackedBatcher {
 public:
  /// `pairs` must outlive this.
  PackedBatcher(const Pairs& pairs, const Capacity& capacity, uint64_t seed, const Shard& shard = {});

  Batch next();
  /// Of the epoch that has this step, since it differs a little between them. Steps must not go back.
  int64_t steps_in_epoch_of(int64_t step);

 private:
  const Pairs& pairs_;
  Capacity capacity_;
  Shard shard_;
  Random random_;
  int64_t dealt_ = 0;
  int64_t epoch_ = -1, first_step_ = 0, steps_ = 0;
  std::optional<Packing> packing_;
};

}  // namespace tally
