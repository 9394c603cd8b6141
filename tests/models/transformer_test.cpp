#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "engine/ops/residual_norm.h"
#include "models/transformer/cached_decoder.h"
#include "models/workload.h"
#include "tests/support/graphs.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

using Sentence = std::vector<Token>;
constexpr Token kTokens = 11;

class Transformer : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (device) runtime.emplace(*device, RuntimeOptions{.tuning = {.deterministic = true}});
  }

  static std::unique_ptr<Workload> make(Runtime& on, const std::string& settings, int64_t batch_size) {
    const Model& model = find_model("transformer");
    WorkloadOptions options{batch_size, {}, 1, model.settings};
    std::istringstream assignments(settings);
    for (std::string assignment; assignments >> assignment;) options.settings.assign(assignment);
    return model.make(on, options);
  }

  static Pairs random_pairs(const std::vector<std::pair<int, int>>& lengths) {
    const auto add = [](Sentences& side, int length, uint64_t seed) {
      Sentence sentence(length);
      for (int at = 0; at < length; ++at) sentence[at] = static_cast<Token>(Random(seed).below(at, kTokens));
      side.add(sentence);
    };
    Pairs pairs;
    for (const auto& [source, target] : lengths) {
      add(pairs.target, target, 100 + pairs.size());
      add(pairs.source, source, pairs.size());
    }
    return pairs;
  }

  Graph loss_and_gradients(const Capacity& capacity, const Regularization& regularization) {
    Graph graph;
    const Tensor loss = network.loss(graph, capacity, regularization);
    graph.output("loss", loss);
    Tensors weights;
    for (Variable* weight : store.weights()) weights.push_back(graph.read(*weight));
    for (const Tensor& gradient : grad(loss, weights))
      graph.output(std::to_string(graph.outputs().size()), gradient);
    return graph;
  }

  /// Of the target's last token, by the training loss in float64.
  double last_log_probability(const auto& source, const Sentence& target) const {
    Pairs pair;
    pair.source.add(source);
    pair.target.add(target);
    const Capacity capacity = choose_capacity(pair, 1);
    Batch batch = pack_pairs(pair, std::vector<int64_t>{0}, capacity);
    const std::span<float> weights = batch.tensors["label_weights"].elements<float>();
    std::ranges::fill(weights, 0);
    weights[target.size() - 1] = 1;
    Graph graph;
    graph.output("loss", network.loss(graph, capacity));
    return -reference::evaluate(graph, values_of(batch.tensors)).at("loss")[0];
  }

  std::optional<Runtime> runtime;
  ParameterStore store{1};
  TransformerNetwork network{store, {kTokens, 8, 2, 2, 12}};
  const std::string tiny =
      "width=16 layers=1 heads=2 feed_forward=32 vocabulary=12 length=5 pairs=64 beam=2 ";
};

TEST_P(Transformer, HasTheSuitesSizesAndAllocatesNothingUntilItRuns) {
  const int64_t allocations = device->allocator().allocation_count();
  const auto workload = make(*runtime, "", 1024);
  EXPECT_EQ(workload->parameters().parameter_count(), 60'917'760);
  const Batch batch = workload->next_batch();
  EXPECT_EQ(batch.tensors.at("source").type.shape, Shape{1024});
  EXPECT_EQ(batch.tensors.at("target_lengths").values(), std::vector<double>(32, 32));
  EXPECT_EQ(batch.units, 1024);
  EXPECT_GT(workload->plan_evaluation(), 0);
  EXPECT_EQ(device->allocator().allocation_count(), allocations);
}

TEST_P(Transformer, KeepsNoScoresAndOneGradientOfTheEmbedding) {
  const auto plan_of = [&](const std::string& settings, const auto& look) {
    const auto workload = make(*runtime, settings + " layers=1 pairs=1", 1024);
    return look(workload->training_programs()[0]->plan());
  };
  const auto bytes = [](const Plan& plan) { return static_cast<double>(plan.arena_bytes); };
  EXPECT_NEAR(plan_of("length=256", bytes) / plan_of("length=32", bytes), 1, 0.02);
  plan_of("", [](const Plan& plan) {
    std::set<int64_t> places;
    for (const Block& block : plan.blocks) {
      if (block.category == Category::weight_gradients && block.bytes == 32768 * 512 * 4)
        places.insert(block.offset);
    }
    EXPECT_EQ(places.size(), 1);
    for (const PlannedLaunch& launch : plan.launches) {
      if (launch.node->origin.phase != Phase::backward || launch.node->origin.layer == "output") continue;
      for (const Tensor& x : launch.node->inputs) EXPECT_FALSE(x.node().is(kResidualNorm) && x.index() < 2);
    }
  });
}

TEST_P(Transformer, ExtraPaddingChangesNoLossGradientOrDraw) {
  const Pairs pairs = random_pairs({{5, 3}, {1, 7}, {35, 1}, {2, 33}});
  const auto results = [&](const Capacity& capacity, uint64_t step, bool exactly = false) {
    Batch batch = pack_pairs(pairs, std::vector<int64_t>{0, 1, 2, 3}, capacity);
    network.add_dropout(batch.tensors, Random(step));
    const Graph graph = loss_and_gradients(capacity, {{0.2}, 0.1});
    return exactly ? reference::evaluate(graph, values_of(batch.tensors))
                   : run_once(*runtime, graph, batch.tensors);
  };
  const Capacity tight{43, 48, 4, 35};
  const reference::NamedValues truth = results(tight, 1, true);
  EXPECT_TRUE(are_close(results(tight, 1), truth, 1e-4));
  EXPECT_TRUE(are_close(results({70, 101, 9, 80}, 1), truth, 1e-4));
  EXPECT_FALSE(are_close(results(tight, 2), truth, 1e-2));
}

TEST_P(Transformer, CachedDecodingEqualsTheFullForwardPass) {
  const Sentences sources = random_pairs({{4, 0}, {0, 0}}).source;
  CachedDecoder decoder(*runtime, network, sources, {kTokens, 0, 5}, 2);
  ASSERT_EQ(decoder.slots, 2);
  // Idle steps first, so that the translations go round the end of the ring.
  ASSERT_EQ(decoder.encode(sources, std::vector<int64_t>{0, 1}), 2);
  for (int idle = 0; idle < 3; ++idle) decoder.step();
  for (const int slot : {0, 1}) decoder.start(slot, slot, sources.length(slot));

  std::map<int64_t, Sentence> by_row{{0, {}}, {1, {}}};
  for (int step = 0; step < 5; ++step) {
    const auto run = decoder.step();
    const std::vector<double> tokens = run.read("tokens").values();
    const std::vector<double> log_probabilities = run.read("log_probabilities").values();
    std::map<int64_t, Sentence> next;
    for (auto [row, target] : by_row) {
      const int64_t at = row * kTokens + (3 * step + row) % kTokens;
      target.push_back(static_cast<Token>(tokens[at]));
      EXPECT_NEAR(log_probabilities[at], last_log_probability(sources[row % 2], target), 1e-4) << step;
      if (step == 4) continue;
      // The hypothesis moves to another row of its slot.
      decoder.extend(row + 2, row, target.back());
      next[row + 2] = target;
    }
    by_row = next;
  }
}

TEST_P(Transformer, TranslatesEachSentenceAsIfItWereAlone) {
  std::vector<std::pair<int, int>> lengths(24);
  for (size_t index = 0; index < lengths.size(); ++index) lengths[index].first = static_cast<int>(index % 7);
  const Sentences sources = random_pairs(lengths).source;
  const SearchOptions options{3, 2, 14};
  const auto translate = [&](int64_t slots) {
    CachedDecoder decoder(*runtime, network, sources, options, slots);
    return beam_search(decoder, sources, options);
  };
  const std::vector<Sentence> one_at_a_time = translate(1);
  EXPECT_GT(std::set(one_at_a_time.begin(), one_at_a_time.end()).size(), 2);
  EXPECT_EQ(translate(3), one_at_a_time);
  EXPECT_EQ(translate(24), one_at_a_time);
}

TEST_P(Transformer, LearnsTheSyntheticTask) {
  const auto workload = make(
      *runtime,
      tiny + "width=32 pairs=4096 dropout=0.02 label_smoothing=0 learning_rate=0.01 warmup_steps=50", 160);
  for (int step = 0; step < 400; ++step) workload->train(workload->next_batch()).loss();
  const Quality quality = workload->evaluate(Split::test, {});
  EXPECT_GT(quality.at("bleu"), 90);
  EXPECT_LT(quality.at("perplexity"), 1.1);
}

TEST_P(Transformer, TrainsAndEvaluatesAlikeInEveryMode) {
  const auto outcome = [&](const RuntimeOptions& options) {
    Runtime other(*device, options);
    const auto workload = make(other, tiny + "mixed_lengths=1 warmup_steps=1 max_length=1", 512);
    workload->train(workload->next_batch()).loss();
    const double loss = workload->train(workload->next_batch()).loss();
    return std::pair(loss, std::log(workload->evaluate(Split::valid, {}).at("perplexity")));
  };
  const auto expected = outcome({.tuning = {.deterministic = true}});
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    for (const bool optimize : {true, false}) {
      const auto found = outcome({precision, optimize, {}, true, {.deterministic = true}});
      const double tolerance = precision == Precision::fp32 ? 1e-4 : 2e-2;
      EXPECT_NEAR(found.first, expected.first, tolerance);
      EXPECT_NEAR(found.second, expected.second, tolerance);
    }
  }
}

TEST_P(Transformer, CountsEachEpochsStepsAndFollowsItsSchedule) {
  const auto workload = make(*runtime, tiny + "mixed_lengths=1 learning_rate=2 warmup_steps=4", 16);
  std::vector<double> rates;
  for (int64_t epoch = 0; epoch < 6; ++epoch) {
    for (int64_t left = workload->steps_per_epoch(); left > 0; --left) {
      const Batch batch = workload->next_batch();
      ASSERT_EQ(batch.epoch, epoch);
      rates.push_back(batch.tensors.at("learning_rate").values()[0]);
    }
  }
  EXPECT_EQ((std::vector{rates[0], rates[3], rates[15], rates[63]}), (std::vector{0.5, 2.0, 1.0, 0.5}));
}

TEST_P(Transformer, RefusesSettingsThatMakeNoSense) {
  EXPECT_TRUE(refuses_with([&] { make(*runtime, "heads=7", 64); }, {"7 heads", "512"}));
  EXPECT_TRUE(refuses_with([&] { make(*runtime, "dropout=1", 64); }, {"dropout", "0.99"}));
  EXPECT_TRUE(refuses_with([&] { make(*runtime, "subwords=a.model", 64); }, {"subwords", "--data"}));
}

TALLY_ON_EACH_DEVICE(Transformer);

}  // namespace

TEST_P(AgainstPytorch, Transformer) {
  expect_match({.model = "transformer",
                .settings = {"width=24", "layers=2", "heads=3", "feed_forward=40", "vocabulary=61",
                             "length=9", "pairs=512", "learning_rate=0.01"},
                .batch_size = 60});
}

}  // namespace tally::test
