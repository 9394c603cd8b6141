// Passes and plans, judged without a device.
#include "engine/passes/passes.h"

#include <algorithm>
#include <numeric>

#include "benchmarks/harness/session.h"
#include "engine/nn/batch_norm.h"
#include "engine/ops/convolution_sums.h"
#include "engine/ops/ops.h"
#include "engine/ops/patches.h"
#include "tests/support/graphs.h"
#include "tests/support/penalty_step.h"

namespace tally::test {
namespace {

constexpr int kRandomGraphs = 40;
constexpr double kFloat64Tolerance = 1e-9;

/// Has every kernel, and traits that set off padding, chunks and packing even on small graphs.
PassTarget rich_target() {
  return {{8, 256, PanelLayout{4, 1, 1, DType::f32}, PanelLayout{4, 2, 4, DType::bf16}},
          [](const Node& node) { return node.op->expand == nullptr; }};
}

/// Has no fused kernel.
PassTarget bare_target() {
  return {{}, [](const Node& node) { return node.op->decompose == nullptr; }};
}

std::set<std::string> all_passes() {
  const std::vector<std::string> names = optional_passes();
  return {names.begin(), names.end()};
}

/// All on, all off, and each one alone on or off.
std::vector<std::set<std::string>> pass_switches() {
  std::vector<std::set<std::string>> switches{{}, all_passes()};
  for (const std::string& name : optional_passes()) {
    switches.push_back({name});
    switches.emplace_back(all_passes()).erase(name);
  }
  return switches;
}

void expect_passes_keep_the_function(const TrainingStep& step, bool every_switch) {
  const auto inputs = values_of(step.inputs);
  const auto expected = reference::evaluate(step.graph, inputs);
  const auto expect_same = [&](const PassTarget& target, const std::set<std::string>& off) {
    EXPECT_TRUE(are_close(reference::evaluate(run_passes(step.graph, target, off), inputs), expected,
                          kFloat64Tolerance))
        << "off: " << testing::PrintToString(off);
  };
  expect_same(bare_target(), {});
  for (const auto& off : every_switch ? pass_switches() : std::vector<std::set<std::string>>(1)) {
    expect_same(rich_target(), off);
  }
}

TEST(Passes, KeepTheFunctionOfRandomGraphs) {
  for (int seed = 0; seed < kRandomGraphs; ++seed) {
    SCOPED_TRACE(seed);
    expect_passes_keep_the_function(*random_step({seed % 2 == 0 ? Precision::fp32 : Precision::bf16}, seed),
                                    seed < 8);
  }
}

TEST(Passes, KeepTheFunctionOfSeq2Seq) {
  expect_passes_keep_the_function(*seq2seq_step({Precision::fp32}, 8), true);
  expect_passes_keep_the_function(*seq2seq_step({Precision::bf16}, 8), true);
}

TEST(Passes, KeepTheFunctionOfAGradientPenalty) {
  expect_passes_keep_the_function(*penalty_step({Precision::fp32}), false);
  expect_passes_keep_the_function(*penalty_step({Precision::bf16}), false);
}

/// Two residual layers, and before them one convolution for two norms.
std::unique_ptr<TrainingStep> normalized_step() {
  auto step = std::make_unique<TrainingStep>();
  Graph& graph = step->graph;
  const TensorType type{DType::f32, {2, 4, 3, 2}};
  step->inputs["x"] = random_tensor(type, Random(3));
  const NormTail rectified{.activation = Activation::relu()};
  const Tensors halves =
      split(Convolution(step->store, "both", 2, 6, Window::centered(1))(graph.input("x", type)), {2, 4}, 3);
  Tensor x = concat({BatchNorm(step->store, "left", 2)(halves[0], NormMode::training, rectified),
                     BatchNorm(step->store, "right", 4)(halves[1], NormMode::training, rectified)},
                    3);
  for (const std::string name : {"first", "second"}) {
    const auto layer = [&](const std::string& part) {
      return NormalizedConvolution(step->store, name + part, name + part + "_norm", 6, 6,
                                   Window::centered(3));
    };
    const Tensor inner = layer("_in")(x, NormMode::training, rectified);
    x = layer("_out")(inner, NormMode::training, {x, Activation::relu()});
  }
  Tensors weights;
  for (Variable* weight : step->store.weights()) weights.push_back(graph.read(*weight));
  for (const Tensor& gradient : grad(sum(x * x), weights))
    graph.output(std::to_string(graph.outputs().size()), gradient);
  return step;
}

TEST(Passes, GiveNormsTheirSumsFromTheConvolutionsBefore) {
  const auto step = normalized_step();
  expect_passes_keep_the_function(*step, true);
  const Graph graph = run_passes(step->graph, rich_target(), {});
  EXPECT_EQ(count_nodes(graph, kConvolveForMoments), 5);
  EXPECT_EQ(count_nodes(graph, kNormMoments), 0);
  EXPECT_EQ(count_nodes(graph, kConvolveForNormGrad), 3);
}

TEST(Passes, UnfoldTheConvolutionOfAnImageForEachUse) {
  const auto step = penalty_step({Precision::bf16});
  const Graph graph = run_passes(step->graph, rich_target(), {});
  EXPECT_GT(count_nodes(graph, kPatches), 1);
  for (const Node* node : graph.live_nodes()) {
    if (node->is(kConvolution) || node->is(kConvolutionFilterGrad)) {
      EXPECT_GE(convolution_dimensions(*node).in, kPatchMultiple) << node->signature();
    }
  }
}

TEST(Passes, UpdateEarlyToHoldFewerGradients) {
  const auto device = device_or_skip("Cpu");
  const auto arena_bytes = [&](const std::set<std::string>& off) {
    return Session(*device, {.model = "resnet50", .batch_size = 1, .runtime = {.passes_off = off}})
        .runtime()
        .arena_bytes();
  };
  EXPECT_LT(arena_bytes({}), arena_bytes({"split_updates"}));
}

TEST(Passes, SplitFusedOpsAreTheSameFunction) {
  const auto fused = seq2seq_step({});
  const auto split = seq2seq_step({.split_fused_ops = true});
  EXPECT_EQ(count_nodes(split->graph, kAttention) + count_nodes(split->graph, kLinearCrossEntropy), 0);
  EXPECT_TRUE(are_close(reference::evaluate(split->graph, values_of(split->inputs)),
                        reference::evaluate(fused->graph, values_of(fused->inputs)), kFloat64Tolerance));
}

TEST(Passes, EachOneChangesSomeGraph) {
  const auto outline = [](const TrainingStep& step, const std::set<std::string>& off) {
    const Graph graph = run_passes(step.graph, rich_target(), off);
    std::string text;
    for (const Node* node : graph.live_nodes()) text += node->signature();
    return text;
  };
  std::set<std::string> idle = all_passes();
  // Each has a test of its own.
  idle.erase("fuse_norm_sums");
  idle.erase(kLanesPass);
  for (int seed = 0; seed < kRandomGraphs && !idle.empty(); ++seed) {
    const auto step = seed == 0 ? penalty_step({Precision::bf16}) : random_step({Precision::bf16}, seed);
    std::erase_if(idle,
                  [&](const std::string& name) { return outline(*step, {name}) != outline(*step, {}); });
  }
  // The others are for layers that only whole models have.
  const auto device = device_or_skip("Cpu");
  const auto launches = [&](const char* model, const std::set<std::string>& off) {
    const Session session(*device, {.model = model, .batch_size = 64, .runtime = {.passes_off = off}});
    std::string text;
    for (const PlannedLaunch& launch : session.workload().training_programs()[0]->plan().launches)
      text += launch.node->signature();
    return text;
  };
  for (const char* model : {"resnet50", "transformer"}) {
    const std::string with_all = launches(model, {});
    std::erase_if(idle, [&](const std::string& name) { return launches(model, {name}) != with_all; });
  }
  EXPECT_EQ(idle, std::set<std::string>{});
}

TEST(Passes, LeaveOneProductForEachOfSeq2SeqsWeightGradients) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    const auto step = seq2seq_step({precision});
    PassTarget target = rich_target();
    target.traits = {};
    const Graph graph = run_passes(step->graph, target, {});
    const auto products = std::ranges::count_if(graph.live_nodes(), [](const Node* node) {
      return node->is(kMatmul) && node->as<MatmulAttributes>().transpose_a;
    });
    const auto matrices = std::ranges::count_if(step->store.weights(), [](const Variable* weight) {
      return weight->type.shape.size() == 2 && !weight->name.contains("embedding");
    });
    EXPECT_EQ(products, matrices);
    EXPECT_EQ(count_nodes(graph, kAttentionKeyGrad), 1);
    EXPECT_EQ(count_nodes(graph, kAttentionValueGrad), 1);
  }
}

TEST(Passes, AnOpWithoutAKernelIsNamed) {
  Graph graph;
  const Scope scope(graph, "beam");
  graph.output("best", top_k(graph.input("x", {DType::f32, {2, 3}}), 1).values);
  const PassTarget target{{}, [](const Node&) { return false; }};
  EXPECT_TRUE(fails_with([&] { run_passes(graph, target, {}); }, {"no kernel", "top_k", "beam"}));
}

/// Plays a plan on memory whose every 16-bit cell says which tensor's cell it holds. It takes nothing from
/// the plan's own lifetimes, so it shows any two live tensors that overlap.
class ShadowRun {
 public:
  explicit ShadowRun(const Plan& plan)
      : memory_(plan.arena_bytes / kCell), contents_(plan.graph.tensor_count()) {
    std::set<const Node*> launched;
    for (const PlannedLaunch& launch : plan.launches) launched.insert(launch.node);
    for (const Node* node : plan.graph.live_nodes()) describe(*node, launched.contains(node));
    for (const Node* node : plan.graph.live_nodes()) {
      if (!node->is(kInput)) continue;
      const Port& port = plan.inputs.at(node->as<InputAttributes>().name);
      write(plan.input_offset + port.staged_offset, contents_[node->output().id()]);
    }
    for (const PlannedLaunch& launch : plan.launches) play(launch);
    for (const auto& [name, tensor] : plan.graph.outputs())
      expect_intact(tensor, plan.outputs.at(name).location);
  }

  static int64_t workspace_bytes(const Node& node) { return node.id % 3 * 100; }

 private:
  using Cells = std::vector<int>;
  static constexpr int64_t kCell = 2;

  Cells fresh(int64_t bytes) {
    Cells cells(bytes / kCell);
    for (int& cell : cells) cell = ++labels_;
    return cells;
  }

  /// A node with no launch only renames the cells of its inputs.
  void describe(const Node& node, bool is_launched) {
    Cells cells;
    for (const Tensor& input : is_launched ? Tensors{} : node.inputs) {
      cells.insert(cells.end(), contents_[input.id()].begin(), contents_[input.id()].end());
    }
    auto next = cells.begin();
    for (const Tensor& output : node.outputs()) {
      const int64_t bytes = output.type().bytes();
      contents_[output.id()] = cells.empty() ? fresh(bytes) : Cells(next, next + bytes / kCell);
      if (!cells.empty()) next += bytes / kCell;
    }
  }

  void write(int64_t offset, const Cells& cells) {
    EXPECT_EQ(offset % kTensorAlignment, 0);
    ASSERT_TRUE(offset >= 0 && offset / kCell + std::ssize(cells) <= std::ssize(memory_));
    std::ranges::copy(cells, memory_.begin() + offset / kCell);
  }

  void expect_intact(const Tensor& x, const Location& location) {
    EXPECT_EQ(location.offset % kTensorAlignment, 0);
    if (location.variable != nullptr) return;
    const Cells& cells = contents_[x.id()];
    EXPECT_TRUE(std::equal(cells.begin(), cells.end(), memory_.begin() + location.offset / kCell))
        << "output " << x.index() << " of " << x.node().signature() << " was overwritten";
  }

  void play(const PlannedLaunch& launch) {
    const Node& node = *launch.node;
    const int reusable = node.op->reusable_input != nullptr ? node.op->reusable_input(node).value_or(-1) : -1;
    const bool in_place = reusable >= 0 && launch.inputs[reusable].variable == nullptr &&
                          launch.inputs[reusable].offset == launch.outputs[0].offset;
    if (in_place) expect_intact(node.inputs[reusable], launch.inputs[reusable]);
    for (const Tensor& y : node.outputs()) write(launch.outputs[y.index()].offset, contents_[y.id()]);
    write(launch.workspace.offset, fresh(workspace_bytes(node)));
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (!in_place || input != reusable) expect_intact(node.inputs[input], launch.inputs[input]);
    }
    for (const Tensor& y : node.outputs()) expect_intact(y, launch.outputs[y.index()]);
  }

  Cells memory_;
  std::vector<Cells> contents_;
  int labels_ = 0;
};

Plan plan_of(const Graph& graph, bool share_memory = true, bool debug = false) {
  return make_plan(run_passes(graph, rich_target(), share_memory ? std::set<std::string>{} : all_passes()),
                   {share_memory, debug, ShadowRun::workspace_bytes});
}

TEST(Plans, NeverOverlapTwoLiveTensors) {
  for (int seed = 0; seed <= kRandomGraphs; ++seed) {
    SCOPED_TRACE(seed);
    const GraphOptions options{seed % 2 == 0 ? Precision::bf16 : Precision::fp32};
    const auto step = seed < kRandomGraphs ? random_step(options, seed) : seq2seq_step(options);
    const ShadowRun shared(plan_of(step->graph));
    if (seed % 8 != 0) continue;
    const ShadowRun unshared(plan_of(step->graph, false));
    const ShadowRun guarded(plan_of(step->graph, true, true));
  }
}

TEST(Plans, ReuseMemory) {
  const auto step = seq2seq_step({}, 64, 16);
  const Plan plan = plan_of(step->graph);
  int64_t all_blocks = 0;
  for (const Block& block : plan.blocks) all_blocks += block.bytes;
  const int64_t most_live = make_ledger(plan.blocks, {}).peak_bytes;
  EXPECT_LT(plan.arena_bytes, all_blocks);
  EXPECT_GE(plan.arena_bytes, most_live);
  EXPECT_LE(plan.arena_bytes, most_live * 5 / 4);
}

/// The launches that splits and concatenations take in a function of two computed [rows, 4] matrices.
int64_t copies_in(const std::function<Tensor(Tensor, Tensor)>& function, const Shape& shape = {2, 4}) {
  Graph graph;
  const Tensor x = graph.input("x", {DType::f32, shape});
  graph.output("y", function(tanh(x), exp(x)));
  const Plan plan = plan_of(graph);
  const ShadowRun checked(plan);
  return std::ranges::count_if(plan.launches, [](const PlannedLaunch& launch) {
    return launch.node->is(kSplit) || launch.node->is(kConcat);
  });
}

TEST(Plans, SplitAndJoinRowsWithoutALaunch) {
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({a, b}); }), 0);
  EXPECT_EQ(copies_in([](Tensor a, Tensor) { return split_evenly(a, 2)[1]; }), 0);
  EXPECT_EQ(copies_in([](Tensor a, Tensor) { return concat(split_evenly(a, 2)); }), 0);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({split_evenly(a, 2)[1], b}); }), 0);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({a * b, concat({a, b})}); }), 0);
}

TEST(Plans, CopyWhatCannotLieEndToEnd) {
  EXPECT_EQ(copies_in([](Tensor a, Tensor) { return concat({a, a}); }), 1);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({a, b}, 1); }), 1);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({a, b}) + concat({b, a}); }), 1);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({split_evenly(a, 2)[0], b}); }), 1);
  EXPECT_EQ(copies_in([](Tensor a, Tensor b) { return concat({a, b}); }, {1, 3}), 1)
      << "b would be unaligned";
}

TEST(Plans, RefuseToReadAVariableAfterItsUpdate) {
  Variable a{"a", {DType::f32, {4}}};
  Variable b{"b", {DType::f32, {4}}};
  Graph graph;
  assign(graph.read(a), graph.read(b));
  assign(graph.read(b), graph.read(a));
  EXPECT_TRUE(fails_with([&] { plan_of(graph); }, {"'a'", "after its update"}));
}

TEST(Ledger, FindsThePeakAndWhoHoldsIt) {
  const std::vector<Block> blocks{
      {.bytes = 100, .first = 0, .last = 1, .category = Category::feature_maps, .layer = "encoder"},
      {.bytes = 30, .first = 1, .last = 2, .category = Category::workspace, .layer = "decoder"},
      {.bytes = 90, .first = 2, .last = 2, .category = Category::weight_gradients, .layer = "decoder"}};
  const std::vector<Allocation> resident{{7, Space::device, Category::weights, "encoder"}};
  const MemoryLedger ledger = make_ledger(blocks, resident);
  EXPECT_EQ(ledger.peak_bytes, 137);
  EXPECT_EQ(ledger.at_peak, (BytesByCategory{7, 0, 100, 0, 0, 30, 0, 0}));
  EXPECT_EQ(ledger.at_peak_by_layer, (std::map<std::string, int64_t>{{"decoder", 30}, {"encoder", 107}}));
  EXPECT_EQ(ledger.timeline.size(), 3);
}

}  // namespace
}  // namespace tally::test
