#include <algorithm>
#include <cmath>
#include <set>

#include "datasets/text/pair_batcher.h"
#include "models/seq2seq/evaluation.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

std::vector<std::vector<Token>> translate(Runtime& runtime, const Seq2SeqNetwork& network,
                                          const Sentences& sources, const SearchOptions& options,
                                          int64_t batch_size) {
  return beam_search(*make_decoder(runtime, network, sources, options, batch_size), sources, options);
}

using Sentence = std::vector<Token>;
constexpr Token kTokens = 5;

/// A tiny network, with weights large enough to have opinions. The truth is its training loss in float64.
class Search : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!device) return;
    runtime.emplace(*device, RuntimeOptions{.tuning = {.deterministic = true}});
    store.emplace(1);
    network.emplace(*store, Seq2SeqSizes{20, kTokens, 8, 2});
    for (const Variable* weight : store->weights()) {
      weights[weight->name] = random_tensor(weight->type, Random(2).fork(weight->name), -1.5, 1.5);
    }
    store->write_weights(*device, weights);
  }

  static Sentences sources_of(const std::vector<int>& lengths) {
    Sentences sources;
    for (const int length : lengths) {
      Sentence sentence(length);
      for (int at = 0; at < length; ++at)
        sentence[at] = static_cast<Token>(Random(sources.size()).below(at, 20));
      sources.add(sentence);
    }
    return sources;
  }

  /// Of the target's first tokens; it may end with the end token.
  double log_probability(const auto& source, const Sentence& target) const {
    Pairs pair;
    pair.source.add(source);
    pair.target.add(target);
    const Bucket bucket{std::max<int64_t>(std::ssize(source), 1), std::ssize(target) + 1};
    Batch batch = make_batch(pair, std::vector<int64_t>{0}, bucket, 1);
    batch.tensors["target_weights"].elements<float>().back() = 0;
    batch.tensors.insert(weights.begin(), weights.end());
    Graph graph;
    graph.output("loss", network->loss(graph, bucket.source_steps, bucket.target_steps, 1));
    return -reference::evaluate(graph, values_of(batch.tensors)).at("loss")[0];
  }

  /// Each way to go on from `start` by one token, with its log probability.
  std::map<double, Sentence> continuations(const auto& source, const Sentence& start) const {
    std::map<double, Sentence> scored;
    for (Token token = 0; token < kTokens; ++token) {
      Sentence longer = start;
      longer.push_back(token);
      scored[log_probability(source, longer)] = longer;
    }
    return scored;
  }

  static bool is_over(const Sentence& target, size_t longest) {
    return target.size() == longest || (!target.empty() && target.back() == Vocabulary::kEnd);
  }
  static Sentence without_end(Sentence target) {
    std::erase(target, Vocabulary::kEnd);
    return target;
  }

  std::optional<Runtime> runtime;
  std::optional<ParameterStore> store;
  std::optional<Seq2SeqNetwork> network;
  HostTensors weights;
};

TEST_P(Search, ABeamOfOneIsGreedy) {
  const Sentences sources = sources_of({3, 0, 18, 1, 5, 2, 4});
  const auto found = translate(*runtime, *network, sources, {1, 1, 6}, 3);
  for (int64_t index = 0; index < sources.size(); ++index) {
    Sentence greedy;
    while (!is_over(greedy, 6)) greedy = continuations(sources[index], greedy).rbegin()->second;
    EXPECT_EQ(found[index], without_end(greedy)) << index;
  }
  EXPECT_GT(std::set(found.begin(), found.end()).size(), 2);
}

TEST_P(Search, AWideBeamFindsTheBestOfAllTranslations) {
  const Sentences sources = sources_of({2, 3, 1, 2, 3});
  std::vector<std::map<double, Sentence>> finished(sources.size());
  for (int64_t index = 0; index < sources.size(); ++index) {
    for (std::vector<Sentence> open(1); !open.empty();) {
      const auto next = continuations(sources[index], open.back());
      open.pop_back();
      for (const auto& [score, target] : next) {
        (is_over(target, 3) ? finished[index][score] : open.emplace_back()) = target;
      }
    }
  }
  for (const double penalty : {0, 2}) {
    const auto found = translate(*runtime, *network, sources, {80, penalty, 3}, 2);
    for (int64_t index = 0; index < sources.size(); ++index) {
      const auto best = std::ranges::max_element(finished[index], {}, [&](const auto& scored) {
        return scored.first / std::pow(static_cast<double>(5 + scored.second.size()) / 6, penalty);
      });
      EXPECT_EQ(found[index], without_end(best->second)) << index << " at penalty " << penalty;
    }
    EXPECT_NE(found, translate(*runtime, *network, sources, {1, penalty, 3}, 2));
  }
}

TEST_P(Search, ASentenceGetsOneTranslationInAnyCompany) {
  const Sentences sources = sources_of({3, 35, 7, 1, 20, 2, 4, 9, 0, 6, 5});
  const SearchOptions options{3, 1, 12};
  const auto together = translate(*runtime, *network, sources, options, 4);
  EXPECT_EQ(translate(*runtime, *network, sources, options, 16), together);
  for (int64_t index = 0; index < sources.size(); ++index) {
    Sentences alone;
    alone.add(sources[index]);
    EXPECT_EQ(translate(*runtime, *network, alone, options, 1)[0], together[index]) << index;
  }
}

TEST_P(Search, PerplexityCountsEachTokenOnceWhateverThePadding) {
  Pairs pairs{sources_of({3, 0, 18, 1, 5})};
  double total = 0;
  double tokens = 0;
  for (Sentence target : {Sentence{3, 4}, {4}, {0, 3, 3}, {}, Sentence(17, 3)}) {
    pairs.target.add(target);
    target.push_back(Vocabulary::kEnd);
    total += log_probability(pairs.source[pairs.target.size() - 1], target);
    tokens += static_cast<double>(target.size());
  }
  for (const int64_t batch_size : {1, 2, 8}) {
    EXPECT_NEAR(std::log(perplexity(*runtime, *network, pairs, batch_size)), -total / tokens, 1e-4);
  }
}

TEST_P(Search, PaddingChangesNeitherLossNorGradients) {
  Pairs pairs{sources_of({3, 1})};
  pairs.target.add(Sentence{3});
  pairs.target.add(Sentence{4, 0, 3});
  const auto step = [&](const Bucket& bucket, int64_t rows) {
    Graph graph = runtime->new_graph();
    const Tensor loss = network->loss(graph, bucket.source_steps, bucket.target_steps, rows);
    Tensors read;
    for (Variable* weight : store->weights()) read.push_back(graph.read(*weight));
    const Tensors gradients = grad(loss, read);
    graph.output("loss", loss);
    for (size_t index = 0; index < read.size(); ++index)
      graph.output("d " + store->weights()[index]->name, gradients[index]);
    return run_once(*runtime, graph, make_batch(pairs, std::vector<int64_t>{0, 1}, bucket, rows).tensors);
  };
  EXPECT_TRUE(are_close(step({7, 6}, 5), step({3, 4}, 2), 1e-4));
}

TALLY_ON_EACH_DEVICE(Search);

}  // namespace
}  // namespace tally::test
