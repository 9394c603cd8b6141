// What the tests of all devices cannot reach: instruction sets below the best, odd thread counts, the edges
// of our own maths, and the layouts of other processors.
#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "engine/ops/convolution.h"
#include "engine/ops/ops.h"
#include "engine/runtime/backends.h"
#include "engine/runtime/immediate.h"
#include "engine/runtime/trial.h"
#include "kernels/cpu/matmul/microkernel.h"
#include "kernels/reference/cases.h"
#include "kernels/reference/check.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Those that the kernels were compiled for and that this processor can run.
std::vector<int64_t> runnable_targets() {
  std::vector<int64_t> targets;
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    const int64_t target = left & -left;
    hwy::SetSupportedTargetsForTest(target);
    if (std::string_view(cpu::simd_target_name()) == hwy::TargetName(target)) targets.push_back(target);
  }
  hwy::SetSupportedTargetsForTest(0);
  return targets;
}

void expect_matches_the_reference(const Node& node, Device& device) {
  for (const auto& result : reference::check_variants(node, {device, node.graph->options().precision})) {
    EXPECT_TRUE(result.passed()) << result.variant->name << " on " << node.signature() << " is off by "
                                 << result.error << ": " << result.detail;
  }
}

const Variant& tiled_product() {
  return *std::ranges::find_if(all_variants(), [](const Variant& variant) {
    return variant.backend == "cpu" && variant.op == &kMatmul && variant.name == "tiled";
  });
}

class CpuTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static void check_cases(Precision precision, int threads) {
    const auto device = open_device("cpu", threads);
    Graph graph({precision});
    for (const Node* node : reference::record_op_cases(graph, device->info().traits))
      expect_matches_the_reference(*node, *device);
  }

  /// Of a function of one f32 tensor.
  static std::vector<double> results_of(const std::function<Tensor(Tensor)>& function,
                                        const std::vector<double>& values) {
    const auto device = open_device("cpu", 1);
    Runtime runtime(*device, {});
    Immediate immediate(runtime);
    return immediate.value(function(immediate.tensor({{DType::f32, {std::ssize(values)}}, values}))).values();
  }
};

TEST_P(CpuTarget, MatchesTheReferenceInFp32OnThreeThreads) { check_cases(Precision::fp32, 3); }
TEST_P(CpuTarget, MatchesTheReferenceInBf16OnOneThread) { check_cases(Precision::bf16, 1); }

// Without the instructions Highway emulates them, so every machine can check how pairs are packed and read.
TEST_P(CpuTarget, MultipliesPanelsOfBf16Pairs) {
  const auto device = open_device("cpu", 3);
  const PanelLayout pairs = cpu::microkernel(2).panels();
  Graph graph({Precision::bf16});
  Tensors results;
  const auto input = [&](TensorType type) {
    return graph.input(std::to_string(graph.tensor_count()), std::move(type));
  };
  for (const auto& [rows, columns, depth] :
       {std::array<int64_t, 3>{7, 5, 3}, {64, 192, 1088}, {37, 131, 1101}}) {
    for (const bool transposed : {false, true}) {
      for (const DType dtype : {DType::f32, DType::bf16}) {
        const Tensor b = input({dtype, transposed ? Shape{columns, depth} : Shape{depth, columns}});
        results.push_back(record(kPackPanels, {b}, PackAttributes{pairs, transposed, DType::bf16}).output());
        const Tensor a = input({DType::bf16, transposed ? Shape{depth, rows} : Shape{rows, depth}});
        const MatmulAttributes form{
            .transpose_a = transposed, .dtype = dtype, .panels = pairs, .packed_columns = columns};
        results.push_back(
            record(kMatmul, {a, input(results.back().type()), input({dtype, {rows, columns}})}, form)
                .output());
      }
    }
  }
  for (const Tensor& result : results) {
    ASSERT_FALSE(variants_for(result.node(), {*device, Precision::bf16}).empty());
    expect_matches_the_reference(result.node(), *device);
  }
}

TEST_P(CpuTarget, MultipliesMatricesOfSeveralBlocks) {
  const auto device = open_device("cpu", 1);
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    Graph graph({precision});
    const auto input = [&](Shape shape) {
      return graph.input(std::to_string(graph.tensor_count()), {graph.dtype(), std::move(shape)});
    };
    expect_matches_the_reference(matmul(input({1030, 1100}), input({1030, 9}), {.a = true}).node(), *device);
    expect_matches_the_reference(linear(input({9, 1030}), input({1100, 1030}), input({9, 1100})).node(),
                                 *device);
  }
}

TEST_P(CpuTarget, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto one = open_device("cpu", 1);
  const auto many = open_device("cpu", 7);
  Graph graph;
  for (const Node* node : reference::record_op_cases(graph, one->info().traits)) {
    if (variants_for(*node, {*one, Precision::fp32}).empty() || node->flops() > 2e7) continue;
    if (node->is(kConvolutionFilterGrad)) continue;  // Its threads share out the sum.
    const auto run_on = [&](Device& device) {
      const KernelContext context{device, Precision::fp32};
      const Variant& variant = node->is(kMatmul) ? tiled_product() : *variants_for(*node, context).back();
      return Trial(*node, context).run(variant.prepare(*node, context));
    };
    EXPECT_TRUE(std::ranges::equal(run_on(*one), run_on(*many), {}, &HostTensor::bytes, &HostTensor::bytes))
        << node->signature();
  }
}

struct Function {
  const char* name;
  Tensor (*ours)(Tensor);
  double (*exact)(double);
};

const std::array kFunctions{
    Function{"exp", exp, [](double x) { return std::exp(x); }},
    Function{"log", log, [](double x) { return std::log(x); }},
    Function{"sqrt", sqrt, [](double x) { return std::sqrt(x); }},
    Function{"tanh", tanh, [](double x) { return std::tanh(x); }},
    Function{"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
};

TEST_P(CpuTarget, FunctionsAreGoodToAFewUnitsInTheLastPlace) {
  std::vector<double> points{0, kInfinity, -kInfinity, kNan, -kNan};
  const auto add = [&](double magnitude) {
    points.insert(points.end(), {static_cast<float>(magnitude), -static_cast<float>(magnitude)});
  };
  for (int step = 0; step < 9000; ++step) add(step / 100.0);
  for (int power = -300; power <= 380; ++power) add(std::pow(10.0, power / 10.0));

  for (const auto& [name, ours, exact] : kFunctions) {
    const std::vector<double> results = results_of(ours, points);
    for (size_t at = 0; at < points.size(); ++at) {
      const double expected = exact(points[at]);
      const bool agrees = std::isnan(expected) ? std::isnan(results[at])
                          : std::isinf(static_cast<float>(expected))
                              ? results[at] == static_cast<float>(expected)
                              : std::abs(results[at] - expected) <= 4 * 0x1p-23 * std::abs(expected) + 3e-38;
      ASSERT_TRUE(agrees) << name << "(" << points[at] << ") is " << expected << ", not " << results[at];
    }
  }
}

TEST_P(CpuTarget, NanSurvivesTheMaximumAndRoundingInEveryLane) {
  constexpr int64_t kCount = 37;
  for (int64_t at = 0; at < kCount; ++at) {
    std::vector<double> values(kCount, 1);
    values[at] = kNan;
    EXPECT_TRUE(std::isnan(results_of([](Tensor x) { return log_sum_exp(x, 0); }, values)[0])) << at;
    EXPECT_TRUE(std::isnan(results_of([](Tensor x) { return cast(x, DType::bf16); }, values)[at])) << at;
  }
}

TEST_P(CpuTarget, LogSumExpOfInfinitiesIsInfinite) {
  const auto of_columns = [](Tensor x) { return log_sum_exp(reshape(x, {2, 3}), 0); };
  EXPECT_EQ(results_of(of_columns, {-kInfinity, 0, 1, -kInfinity, -kInfinity, kInfinity}),
            (std::vector{-kInfinity, 0.0, kInfinity}));
}

TEST_P(CpuTarget, LongSumsKeepTheirDigits) {
  constexpr int64_t kCount = 1 << 18;
  const std::vector<double> tenths(kCount, 0.1);
  EXPECT_NEAR(results_of([](Tensor x) { return sum(x); }, tenths)[0] / kCount, 0.1, 1e-6);
  EXPECT_NEAR(results_of([](Tensor x) { return sum(reshape(x, {kCount / 2, 2}), 0); }, tenths)[0] / kCount,
              0.05, 5e-7);
}

INSTANTIATE_TEST_SUITE_P(On, CpuTarget, testing::ValuesIn(runnable_targets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

}  // namespace
}  // namespace tally::test
