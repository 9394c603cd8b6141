#include "datasets/text/packed_batcher.h"

#include <numeric>

#include "datasets/text/pair_batcher.h"
#include "engine/core/error.h"

namespace tally {
namespace {

constexpr Token kPadding = -1;
constexpr int64_t kLookAhead = 64;
/// Matrix units want their operands' sizes to be multiples of this.
constexpr int64_t kRowMultiple = 8;

/// The lengths of one side's sentences.
struct Lengths {
  int64_t total = 0, shortest = kLongestSentence + 1, longest = 1, divisor = 0;

  void add(int64_t length) {
    total += length;
    shortest = std::min(shortest, std::max<int64_t>(length, 1));
    longest = std::max(longest, length);
    divisor = std::gcd(divisor, length);
  }

  /// Rows that no sentences could fill are left out.
  int64_t rows_beside(const Lengths& other, int64_t most) const {
    const int64_t share = ceil_div(most * total, std::max(total, other.total));
    const int64_t rows = std::min(most, round_up(share, kRowMultiple));
    return std::max(longest, divisor > 0 ? rows / divisor * divisor : 0);
  }
};

/// Writes one side's tensors.
class SidePacker {
 public:
  SidePacker(HostTensors& tensors, const std::string& side, int64_t rows, int64_t sentences)
      : tokens_(add(tensors, side, rows)),
        positions_(add(tensors, side + "_positions", rows)),
        lengths_(add(tensors, side + "_lengths", sentences)) {
    std::ranges::fill(tokens_, kPadding);
  }

  static std::span<int32_t> add(HostTensors& tensors, const std::string& name, int64_t count) {
    return (tensors[name] = HostTensor({DType::i32, {count}})).elements<int32_t>();
  }

  /// Gives the token's row.
  size_t append(size_t sentence, Token token) {
    require(sentence < lengths_.size() && row_ < tokens_.size(), "the sentences do not fit their batch");
    tokens_[row_] = token;
    positions_[row_] = lengths_[sentence]++;
    return row_++;
  }

 private:
  std::span<int32_t> tokens_, positions_, lengths_;
  size_t row_ = 0;
};

}  // namespace

Capacity choose_capacity(const Pairs& pairs, int64_t rows) {
  Lengths source;
  Lengths target;
  for (int64_t index = 0; index < pairs.size(); ++index) {
    const Bucket steps = steps_of(pairs, index);
    source.add(steps.source_steps);
    target.add(steps.target_steps);
  }
  const int64_t target_rows = target.rows_beside(source, rows);
  // A random batch seldom has a quarter more sentences than the average.
  const int64_t typical = ceil_div(target_rows * pairs.size(), target.total);
  return {source.rows_beside(target, rows), target_rows,
          std::min(typical + typical / 4 + 2, target_rows / target.shortest),
          std::max(source.longest, target.longest)};
}

HostTensors pack_sources(const Sentences& sources, std::span<const int64_t> chosen,
                         const Capacity& capacity) {
  HostTensors tensors;
  SidePacker packer(tensors, "source", capacity.source_rows, capacity.sentences);
  for (size_t sentence = 0; sentence < chosen.size(); ++sentence) {
    for (const Token token : sources[chosen[sentence]]) packer.append(sentence, token);
  }
  return tensors;
}

Batch pack_pairs(const Pairs& pairs, std::span<const int64_t> chosen, const Capacity& capacity) {
  Batch batch{pack_sources(pairs.source, chosen, capacity)};
  SidePacker packer(batch.tensors, "target", capacity.target_rows, capacity.sentences);
  const std::span<Token> labels = SidePacker::add(batch.tensors, "labels", capacity.target_rows);
  for (size_t sentence = 0; sentence < chosen.size(); ++sentence) {
    Token previous = Vocabulary::kStart;
    const auto add_step = [&](Token label) {
      labels[packer.append(sentence, std::exchange(previous, label))] = label;
    };
    std::ranges::for_each(pairs.target[chosen[sentence]], add_step);
    add_step(Vocabulary::kEnd);
    const Bucket steps = steps_of(pairs, chosen[sentence]);
    batch.units += static_cast<double>(steps.target_steps);
    batch.tokens += static_cast<double>(steps.source_steps + steps.target_steps);
  }
  HostTensor& weights = batch.tensors["label_weights"] = HostTensor({DType::f32, {capacity.target_rows}});
  std::fill_n(weights.elements<float>().begin(), static_cast<int64_t>(batch.units),
              static_cast<float>(1 / batch.units));
  return batch;
}

Packing::Packing(const Pairs& pairs, const Capacity& capacity, Random random) : order_(pairs.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  shuffle(std::span(order_), random);
  for (int64_t dealt = 0; dealt < pairs.size(); starts_.push_back(dealt)) {
    Bucket room{capacity.source_rows, capacity.target_rows};
    const int64_t most = starts_.back() + capacity.sentences;
    for (int64_t next = dealt; next < std::min(pairs.size(), dealt + kLookAhead) && dealt < most; ++next) {
      const Bucket steps = steps_of(pairs, order_[next]);
      if (!room.holds(steps)) continue;
      room = {room.source_steps - steps.source_steps, room.target_steps - steps.target_steps};
      // Those passed over keep their turn.
      std::rotate(order_.begin() + dealt++, order_.begin() + next, order_.begin() + next + 1);
    }
    require(dealt > starts_.back(), "a pair does not fit an empty batch");
  }
}

PackedBatcher::PackedBatcher(const Pairs& pairs, const Capacity& capacity, uint64_t seed, const Shard& shard)
    : pairs_(pairs), capacity_(capacity), shard_(shard), random_(Random(seed).fork("order")) {}

int64_t PackedBatcher::steps_in_epoch_of(int64_t step) {
  while (step >= first_step_ + steps_) {
    packing_.emplace(pairs_, capacity_, random_.fork(++epoch_));
    first_step_ += std::exchange(steps_, ceil_div(packing_->size(), shard_.parts()));
  }
  return steps_;
}

Batch PackedBatcher::next() {
  const auto [step, part] = shard_.place_of(dealt_++);
  steps_in_epoch_of(step);
  const int64_t first = (step - first_step_) * shard_.parts();
  const bool is_borrowed = first + part >= packing_->size();
  const int64_t index = is_borrowed ? first : first + part;
  Batch batch = pack_pairs(pairs_, (*packing_)[index], capacity_);
  if (is_borrowed) batch.count_as_empty();
  batch.epoch = epoch_;
  batch.step = step;
  batch.samples_before = packing_->pairs_before(index) - packing_->pairs_before(first);
  return batch;
}

}  // namespace tally
