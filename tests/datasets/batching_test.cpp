#include <gmock/gmock.h>

#include <numeric>

#include "datasets/text/pair_batcher.h"
#include "datasets/text/synthetic_corpus.h"

namespace tally {
namespace {

using testing::ElementsAre;

/// Pair i is made of token i.
Pairs numbered_pairs(int count, int64_t longest, uint64_t seed = 0) {
  const Random random(seed);
  Pairs pairs;
  for (Token index = 0; index < count; ++index) {
    pairs.source.add(std::vector(1 + random.fork(index).below(0, longest), index));
    pairs.target.add(std::vector(1 + random.fork(index).below(1, longest), index));
  }
  return pairs;
}

struct Epoch {
  std::vector<int> order;
  int64_t cost = 0, partial_batches = 0;
};

Epoch deal_epoch(PairBatcher& batcher, int64_t pairs, int64_t batch_size) {
  Epoch epoch;
  for (int64_t step = 0; step < ceil_div(pairs, batch_size); ++step) {
    const Batch batch = batcher.next();
    const auto first_labels =
        batch.tensors.at("target_labels").elements<Token>().first(static_cast<size_t>(batch.units));
    epoch.order.insert(epoch.order.end(), first_labels.begin(), first_labels.end());
    epoch.cost += bucket_of(batch).source_steps + 2 * bucket_of(batch).target_steps;
    epoch.partial_batches += std::ssize(first_labels) < batch_size ? 1 : 0;
  }
  return epoch;
}

TEST(PairBatch, ReversesTheSourceShiftsTheTargetAndLeavesSpareRowsEmpty) {
  Pairs pairs;
  pairs.source.add(std::vector{5, 6, 7});
  pairs.target.add(std::vector{8});
  pairs.source.add(std::vector{9});
  pairs.target.add(std::vector{3, 4});
  const Batch batch = make_batch(pairs, std::vector<int64_t>{0, 1}, {3, 3}, 3);
  const auto values = [&](const char* name) { return batch.tensors.at(name).values(); };
  EXPECT_THAT(values("source"), ElementsAre(7, 0, 0, 6, 0, 0, 5, 9, 0));
  EXPECT_THAT(values("source_mask"), ElementsAre(1, 0, 0, 1, 0, 0, 1, 1, 0));
  EXPECT_THAT(values("target_input"), ElementsAre(1, 1, 0, 8, 3, 0, 0, 4, 0));
  EXPECT_THAT(values("target_labels"), ElementsAre(8, 3, 0, 2, 4, 0, 0, 2, 0));
  EXPECT_THAT(values("target_mask"), ElementsAre(1, 1, 0, 1, 1, 0, 0, 1, 0));
  EXPECT_THAT(values("target_weights"), ElementsAre(0.5, 0.5, 0, 0.5, 0.5, 0, 0, 0.5, 0));
  EXPECT_EQ(batch.units, 2);
  EXPECT_EQ(batch.tokens, 9);
}

TEST(PairBatcher, DealsEachPairOnceAnEpoch) {
  for (const auto& [count, batch_size, longest] :
       {std::tuple{203, 8, 30}, {64, 16, 9}, {3, 8, 5}, {17, 1, 5}, {101, 10, 500}}) {
    const Pairs pairs = numbered_pairs(count, longest);
    PairBatcher batcher(pairs, choose_buckets(pairs, batch_size, 8), batch_size, 1);
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    for (int number = 0; number < 2; ++number) {
      Epoch epoch = deal_epoch(batcher, count, batch_size);
      std::ranges::sort(epoch.order);
      EXPECT_EQ(epoch.order, all);
      EXPECT_EQ(epoch.partial_batches, count % batch_size == 0 ? 0 : 1);
    }
    EXPECT_EQ(batcher.next().epoch, 2);
  }
}

TEST(PairBatcher, ShufflesBySeedAndEpoch) {
  const Pairs pairs = numbered_pairs(100, 10);
  const auto order = [&](uint64_t seed, int epoch) {
    PairBatcher batcher(pairs, choose_buckets(pairs, 4, 3), 4, seed);
    for (int skipped = 0; skipped < epoch; ++skipped) deal_epoch(batcher, 100, 4);
    return deal_epoch(batcher, 100, 4).order;
  };
  EXPECT_EQ(order(1, 1), order(1, 1));
  EXPECT_NE(order(1, 1), order(1, 0));
  EXPECT_NE(order(1, 1), order(2, 1));
}

TEST(Buckets, NoChainOfThreeIsCheaper) {
  const Pairs pairs = numbered_pairs(90, 5);
  const auto cost = [&](const std::vector<Bucket>& buckets) {
    PairBatcher batcher(pairs, buckets, 4, 0);
    return deal_epoch(batcher, 90, 4).cost;
  };
  int64_t cheapest = cost({{5, 6}});
  for (int64_t code = 0; code < 900; ++code) {
    const Bucket small{1 + code % 5, 1 + code / 5 % 6};
    const Bucket middle{1 + code / 30 % 5, 1 + code / 150};
    if (middle.holds(small)) cheapest = std::min(cheapest, cost({small, middle, {5, 6}}));
  }
  const std::vector<Bucket> chosen = choose_buckets(pairs, 4, 3);
  EXPECT_EQ(chosen.size(), 3);
  EXPECT_EQ(cost(chosen), cheapest);
}

TEST(SyntheticCorpus, HasOneShapeAndFollowsTheSeed) {
  const auto sources = [](uint64_t seed) {
    return make_synthetic_corpus({50, 20, 25, 64, seed}).train.source.tokens();
  };
  EXPECT_EQ(sources(1), sources(1));
  EXPECT_NE(sources(1), sources(2));
  EXPECT_THAT(sources(1),
              testing::Each(testing::AllOf(testing::Ge(Vocabulary::kFirstWord), testing::Lt(50))));
  const Corpus corpus = make_synthetic_corpus({50, 20, 25, 64, 1});
  EXPECT_THAT(choose_buckets(corpus.train, 8, 8), ElementsAre(Bucket{25, 25}));
  EXPECT_NE(corpus.valid.references, corpus.test.references);
}

}  // namespace
}  // namespace tally
