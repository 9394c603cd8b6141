#include "datasets/text/pair_batcher.h"

#include <algorithm>

#include "engine/core/error.h"

namespace tally {
namespace {

template <class Element>
std::span<Element> add_zeros(HostTensors& tensors, const char* name, int64_t steps, int64_t rows) {
  const DType dtype = std::is_integral_v<Element> ? DType::i32 : DType::f32;
  return (tensors[name] = HostTensor({dtype, {steps, rows}})).template elements<Element>();
}

}  // namespace

HostTensors source_tensors(const Sentences& sources, std::span<const int64_t> chosen, int64_t steps,
                           int64_t rows) {
  HostTensors tensors;
  const auto tokens = add_zeros<Token>(tensors, "source", steps, rows);
  const auto mask = add_zeros<int32_t>(tensors, "source_mask", steps, rows);
  for (int64_t row = 0; row < std::ssize(chosen); ++row) {
    require(row < rows && sources.length(chosen[row]) <= steps, "a source sentence does not fit its batch");
    int64_t at = steps * rows + row;
    for (const Token token : sources[chosen[row]]) {
      at -= rows;
      tokens[at] = token;
      mask[at] = 1;
    }
  }
  return tensors;
}

Batch make_batch(const Pairs& pairs, std::span<const int64_t> chosen, const Bucket& bucket, int64_t rows) {
  Batch batch{source_tensors(pairs.source, chosen, bucket.source_steps, rows),
              static_cast<double>(chosen.size())};
  const auto inputs = add_zeros<Token>(batch.tensors, "target_input", bucket.target_steps, rows);
  const auto labels = add_zeros<Token>(batch.tensors, "target_labels", bucket.target_steps, rows);
  const auto mask = add_zeros<int32_t>(batch.tensors, "target_mask", bucket.target_steps, rows);
  const auto weights = add_zeros<float>(batch.tensors, "target_weights", bucket.target_steps, rows);
  const auto weight = static_cast<float>(1 / batch.units);
  for (int64_t row = 0; row < std::ssize(chosen); ++row) {
    const Bucket steps = steps_of(pairs, chosen[row]);
    require(bucket.holds(steps), "a target sentence does not fit its batch");
    batch.tokens += static_cast<double>(steps.source_steps + steps.target_steps);
    int64_t at = row;
    Token previous = Vocabulary::kStart;
    const auto add_step = [&](Token label) {
      inputs[at] = std::exchange(previous, label);
      labels[at] = label;
      mask[at] = 1;
      weights[at] = weight;
      at += rows;
    };
    std::ranges::for_each(pairs.target[chosen[row]], add_step);
    add_step(Vocabulary::kEnd);
  }
  return batch;
}

Bucket bucket_of(const Batch& batch) {
  return {batch.tensors.at("source").type.shape.at(0), batch.tensors.at("target_input").type.shape.at(0)};
}

PairBatcher::PairBatcher(const Pairs& pairs, std::vector<Bucket> buckets, int64_t batch_size, uint64_t seed,
                         const Shard& shard)
    : pairs_(pairs),
      buckets_(std::move(buckets)),
      shard_(shard),
      batch_size_(batch_size * shard.parts()),
      random_(Random(seed).fork("order")) {}

void PairBatcher::start_epoch(int64_t epoch) {
  epoch_ = epoch;
  slices_.clear();
  const Random random = random_.fork(epoch);
  std::vector<std::vector<int64_t>> members(buckets_.size());
  for (int64_t index = 0; index < pairs_.size(); ++index) {
    const Bucket steps = steps_of(pairs_, index);
    const auto smallest =
        std::ranges::find_if(buckets_, [&](const Bucket& bucket) { return bucket.holds(steps); });
    members.at(smallest - buckets_.begin()).push_back(index);
  }
  order_.clear();
  order_.reserve(pairs_.size());
  size_t dealt = 0;
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    order_.insert(order_.end(), members[bucket].begin(), members[bucket].end());
    shuffle(std::span(order_).subspan(dealt), random.fork(bucket));
    for (; dealt + batch_size_ <= order_.size(); dealt += batch_size_)
      slices_.push_back({bucket, dealt, batch_size_});
  }
  if (dealt < order_.size()) slices_.push_back({buckets_.size() - 1, dealt, order_.size() - dealt});
  shuffle(std::span(slices_), random.fork("batches"));
}

Batch PairBatcher::next() {
  const auto [step, part] = shard_.place_of(dealt_++);
  const int64_t steps = ceil_div(pairs_.size(), static_cast<int64_t>(batch_size_));
  if (step / steps != epoch_) start_epoch(step / steps);
  const auto [bucket, first, count] = slices_.at(steps - 1 - step % steps);
  const Shard::Rows rows = shard_.rows_of(part, static_cast<int64_t>(count));
  Batch batch = make_batch(pairs_, std::span(order_).subspan(first + rows.first, rows.count),
                           buckets_[bucket], static_cast<int64_t>(batch_size_) / shard_.parts());
  if (rows.are_borrowed) batch.count_as_empty();
  batch.step = step;
  batch.epoch = epoch_;
  return batch;
}

}  // namespace tally
