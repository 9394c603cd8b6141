#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/nn/adam.h"
#include "engine/ops/ops.h"
#include "engine/passes/passes.h"
#include "engine/runtime/immediate.h"
#include "engine/runtime/variables.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using reference::Values;

const RuntimeOptions kUntuned{.tuning = {.deterministic = true}};

HostTensor floats(const Values& values) { return {{DType::f32, {std::ssize(values)}}, values}; }

class Training : public DeviceTest {
 protected:
  using MakeStep = std::function<std::unique_ptr<TrainingStep>(GraphOptions)>;

  /// For a whole step: 64 roundings of bf16 or tf32; for fp32, ten kernels' tolerance.
  static double tolerance(Precision precision) {
    if (precision == Precision::fp32) return 1e-4;
    return 64 * (precision == Precision::bf16 ? 0x1p-9 : 0x1p-11);
  }

  /// The loss, the gradients (as first moments) and the new weights.
  void expect_reference_result(const MakeStep& make_step, const RuntimeOptions& options) {
    Runtime runtime(*device, options);
    const auto step = make_step(runtime.new_graph().options());
    auto expected = reference::evaluate(step->graph, values_of(step->inputs));
    // Squaring doubles a relative error.
    reference::NamedValues squares;
    for (const auto& [name, values] : expected) {
      if (name.ends_with("adam_second")) squares[name] = values;
    }
    std::erase_if(expected, [&](const auto& entry) { return squares.contains(entry.first); });
    const auto actual = run_once(runtime, step->graph, step->inputs);
    SCOPED_TRACE(fmt::format("{}, optimize {}, debug plan {}, off {}", options.precision, options.optimize,
                             options.debug_plan, testing::PrintToString(options.passes_off)));
    EXPECT_TRUE(are_close(actual, expected, tolerance(options.precision)));
    EXPECT_TRUE(are_close(actual, squares, 2 * tolerance(options.precision)));
  }

  void expect_reference_result_in_every_mode(const MakeStep& make_step, Precision precision) {
    const TuningOptions tuning = kUntuned.tuning;
    expect_reference_result(make_step, {.precision = precision, .tuning = tuning});
    expect_reference_result(make_step, {.precision = precision, .optimize = false, .tuning = tuning});
    expect_reference_result(make_step, {.precision = precision, .debug_plan = true, .tuning = tuning});
    for (const std::string& pass : optional_passes()) {
      expect_reference_result(make_step, {.precision = precision, .passes_off = {pass}, .tuning = tuning});
    }
  }
};

TEST_P(Training, RandomGraphsMatchTheReference) {
  // A GPU compiles each new pointwise kernel first.
  const int graphs = device->info().is_host ? 12 : 2;
  for (int seed = 0; seed < graphs; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_result_in_every_mode([&](GraphOptions options) { return random_step(options, seed); },
                                          seed % 2 == 0 ? Precision::fp32 : Precision::bf16);
  }
}

TEST_P(Training, Seq2SeqMatchesTheReference) {
  for (const Precision precision : precisions()) {
    expect_reference_result_in_every_mode([](GraphOptions options) { return seq2seq_step(options); },
                                          precision);
  }
}

TEST_P(Training, Seq2SeqMatchesTheReferenceAtOddAndTileSizes) {
  for (const Precision precision : precisions()) {
    for (const auto& [width, batch] : {std::pair{7, 1}, {13, 3}, {64, 16}}) {
      SCOPED_TRACE(width);
      const MakeStep make_step = [&](GraphOptions options) { return seq2seq_step(options, width, batch); };
      expect_reference_result(make_step, {.precision = precision, .tuning = kUntuned.tuning});
      if (width == 64) expect_reference_result(make_step, {.precision = precision});
    }
  }
}

TEST_P(Training, ReplaysFollowTheReferenceAndAllocateNothing) {
  Runtime runtime(*device, kUntuned);
  const auto step = seq2seq_step({});
  const auto program = runtime.compile(step->graph);
  program->prepare();
  const int64_t allocations = device->allocator().allocation_count();
  reference::NamedValues state = values_of(step->inputs);
  for (int run = 0; run < 4; ++run) {
    for (const auto& [name, values] : reference::evaluate(step->graph, state)) state[name] = values;
    EXPECT_NEAR(program->run(step->inputs).scalar("loss") / state["loss"][0], 1, 1e-4) << "run " << run;
  }
  EXPECT_EQ(device->allocator().allocation_count(), allocations);
}

TEST_P(Training, DeterministicRunsAgreeBitForBit) {
  const auto result = [&] {
    Runtime runtime(*device, kUntuned);
    const auto step = seq2seq_step({}, 64, 16);
    return run_once(runtime, step->graph, step->inputs);
  };
  EXPECT_TRUE(are_close(result(), result(), 0));
}

TEST_P(Training, OneNanInAnyWeightReachesTheLoss) {
  for (const Precision precision : precisions()) {
    Runtime runtime(*device, {.precision = precision, .tuning = kUntuned.tuning});
    const auto step = seq2seq_step({precision});
    const auto program = runtime.compile(step->graph);
    const HostTensors clean = step->store.read_weights(*device);
    for (const auto& [name, weight] : clean) {
      // In an embedding, the row of the first sample's first token.
      const char* tokens = name.starts_with("source") ? "source" : "target_input";
      const int64_t row =
          name.ends_with("embedding.weight") ? step->inputs[tokens].elements<int32_t>()[0] : 0;
      HostTensors poisoned = clean;
      poisoned[name].elements<float>()[row * weight.type.shape.back()] = std::nanf("");
      step->store.write_weights(*device, poisoned);
      EXPECT_TRUE(std::isnan(program->run(step->inputs).scalar("loss"))) << name;
    }
    step->store.write_weights(*device, clean);
    EXPECT_TRUE(std::isfinite(program->run(step->inputs).scalar("loss")));
  }
}

TEST_P(Training, AWhollyMaskedSampleGetsZeroGradients) {
  for (const bool optimize : {true, false}) {
    Runtime runtime(*device, {.optimize = optimize, .debug_plan = true, .tuning = kUntuned.tuning});
    Graph graph = runtime.new_graph();
    HostTensors inputs{{"mask", HostTensor({DType::i32, {5, 1}})}};
    Tensors x;
    for (const Shape& shape : std::vector<Shape>{{2, 64}, {5, 1, 64}, {5, 1, 64}, {64}}) {
      const std::string name = std::to_string(x.size());
      inputs[name] = random_tensor({DType::f32, shape}, Random(x.size()));
      x.push_back(graph.input(name, inputs[name].type));
    }
    const Tensor context =
        additive_attention(x[0], x[1], x[2], x[3], graph.input("mask", inputs["mask"].type));
    graph.output("context", context);
    for (const Tensor& slope : grad(sum(context), x)) graph.output(fmt::format("d {}", slope.id()), slope);
    for (const auto& [name, values] : run_once(runtime, graph, inputs)) {
      EXPECT_EQ(values, Values(values.size(), 0.0)) << name;
    }
  }
}

TEST_P(Training, TheLedgerSumsExactlyAndTheForecastIsWhatIsReserved) {
  Runtime runtime(*device, kUntuned);
  const auto step = seq2seq_step({}, 64, 16);
  const int64_t reserved_before = device->allocator().reserved_bytes(Space::device);
  const auto program = runtime.compile(step->graph);
  const MemoryLedger ledger = runtime.ledger(*program);
  const int64_t forecast = runtime.bytes_to_reserve(*program);
  EXPECT_EQ(device->allocator().reserved_bytes(Space::device), reserved_before)
      << "planning allocates nothing";

  int64_t by_layer = 0;
  for (const auto& [layer, bytes] : ledger.at_peak_by_layer) by_layer += bytes;
  EXPECT_EQ(by_layer, ledger.peak_bytes);
  EXPECT_EQ(std::reduce(ledger.at_peak.begin(), ledger.at_peak.end()), ledger.peak_bytes);
  EXPECT_LE(ledger.peak_bytes, forecast);
  const int64_t weight_bytes = 4 * step->store.parameter_count();
  const BytesByCategory& at_update = ledger.timeline.at(program->plan().launches.size() - 2);
  EXPECT_EQ(at_update[static_cast<size_t>(Category::weights)], weight_bytes);
  EXPECT_EQ(at_update[static_cast<size_t>(Category::optimizer_state)], 2 * weight_bytes + 8);
  EXPECT_GE(at_update[static_cast<size_t>(Category::weight_gradients)], weight_bytes);

  program->run(step->inputs).scalar("loss");
  const int64_t staging = device->info().is_host ? device->allocator().reserved_bytes(Space::staging) : 0;
  EXPECT_EQ(device->allocator().reserved_bytes(Space::device) + staging - reserved_before, forecast);
}

TALLY_ON_EACH_DEVICE(Training);

/// Programs that add the sum of their input to one total, and give the new total.
class Programs : public DeviceTest {
 protected:
  std::unique_ptr<Program> adder(Runtime& runtime, int64_t length) {
    Graph graph = runtime.new_graph();
    const Tensor updated = graph.read(total) + sum(graph.input("x", {DType::f32, {length}}) * 1.0);
    graph.output("total", updated);
    assign(graph.read(total), updated);
    return runtime.compile(graph);
  }
  static HostTensors ones(int64_t length) { return {{"x", floats(Values(length, 1.0))}}; }

  Variable total{"total", {}};
};

TEST_P(Programs, ShareVariablesAndOneArena) {
  Runtime runtime(*device, kUntuned);
  const auto small = adder(runtime, 3);
  const auto large = adder(runtime, 5000);
  EXPECT_EQ(small->run(ones(3)).scalar("total"), 3);
  EXPECT_EQ(large->run(ones(5000)).scalar("total"), 5003);
  EXPECT_EQ(small->run(ones(3)).scalar("total"), 5006);
  EXPECT_EQ(std::ranges::count(device->allocator().live_allocations(), "arena", &Allocation::layer), 1);
}

TEST_P(Programs, AndTheirLastOutputsSurviveTheArenasGrowth) {
  Runtime runtime(*device, kUntuned);
  const auto small = adder(runtime, 3);
  const tally::Run before = small->run(ones(3));
  const auto large = adder(runtime, 500'000);
  const tally::Run after = large->run(ones(500'000));
  EXPECT_EQ(before.scalar("total"), 3);
  EXPECT_EQ(after.scalar("total"), 500'003);
  EXPECT_EQ(small->run(ones(3)).scalar("total"), 500'006);
}

TEST_P(Programs, KeepOutputsUntilTheRunAfterNext) {
  Runtime runtime(*device, kUntuned);
  const auto program = adder(runtime, 1);
  const tally::Run first = program->run({{"x", floats({1})}});
  const tally::Run second = program->run({{"x", floats({10})}});
  EXPECT_EQ(first.scalar("total"), 1);
  const tally::Run third = program->run({{"x", floats({100})}});
  EXPECT_TRUE(fails_with([&] { first.scalar("total"); }, {"'total'", "gone"}));
  EXPECT_EQ(second.scalar("total"), 11);
  EXPECT_EQ(third.scalar("total"), 111);
}

TEST_P(Programs, RefuseWrongInputsAndChangeNothing) {
  Runtime runtime(*device, kUntuned);
  const auto program = adder(runtime, 3);
  EXPECT_TRUE(fails_with([&] { program->run(); }, {"needs an input 'x'"}));
  EXPECT_TRUE(fails_with([&] { program->run(ones(4)); }, {"'x'", "f32[3]", "f32[4]"}));
  const tally::Run run = program->run(ones(3));
  EXPECT_TRUE(fails_with([&] { run.read("sum"); }, {"no output 'sum'"}));
  EXPECT_EQ(run.scalar("total"), 3);
  EXPECT_TRUE(refuses_with([&] { Runtime(*device, {.passes_off = {"simplfy"}}); }, {"'simplify'"}));
}

TEST_P(Programs, ImmediateModeGivesEachValueAsItIsRecorded) {
  Runtime runtime(*device, kUntuned);
  Immediate immediate(runtime);
  const Tensor x = immediate.tensor({{DType::f32, {2, 2}}, Values{1, 2, 3, 4}});
  const Tensor square = matmul(x, x);
  EXPECT_EQ(immediate.value(square).values(), (Values{7, 10, 15, 22}));
  EXPECT_EQ(immediate.value(split_evenly(square, 2)[1]).values(), (Values{15, 22}));
  EXPECT_EQ(immediate.value(grad(sum(square), {x})[0]).values(), (Values{7, 11, 9, 13}));
}

TEST_P(Programs, ImmediateModeTrainsAsAProgramDoes) {
  const auto train = [&](bool immediately) {
    Runtime runtime(*device, kUntuned);
    ParameterStore store(1);
    Variable& weight = store.add_weight("weight", {5}, uniform(1));
    const Adam adam(store, store.weights(), 0.1);
    const auto record_step = [&](Graph& graph) {
      adam.minimize(sum(graph.read(weight) * graph.read(weight)));
    };
    Immediate immediate(runtime);
    Graph graph = runtime.new_graph();
    record_step(graph);
    const auto program = runtime.compile(graph);
    for (int step = 0; step < 3; ++step) {
      if (immediately) {
        record_step(immediate.graph());
      } else {
        program->run();
      }
    }
    return values_of(store.read_weights(*device));
  };
  EXPECT_TRUE(are_close(train(true), train(false), 1e-5));
}

TALLY_ON_EACH_DEVICE(Programs);

}  // namespace
}  // namespace tally::test
