#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/ops/ops.h"
#include "engine/runtime/trial.h"
#include "kernels/reference/cases.h"
#include "kernels/reference/check.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using reference::NamedValues;

class Variants : public DeviceTest {
 protected:
  void for_each_case(Precision precision, const std::function<void(const Node&)>& visit) {
    Graph graph({precision});
    for (const Node* node : reference::record_op_cases(graph, device->info().traits)) visit(*node);
  }

  void expect_all_match_the_reference(Precision precision) {
    int checked = 0;
    for_each_case(precision, [&](const Node& node) {
      for (const reference::CheckResult& result : reference::check_variants(node, {*device, precision})) {
        EXPECT_TRUE(result.passed()) << result.variant->name << " on " << node.signature() << " is off by "
                                     << result.error << ": " << result.detail;
        ++checked;
      }
    });
    EXPECT_GT(checked, 0);
  }

  /// Runs every variant, in guarded memory, on the cases whose inputs `edit` changed (it says which).
  void run_edited(const std::function<bool(LoneNode&)>& edit,
                  const std::function<void(const NamedValues& actual, const NamedValues& expected,
                                           double tolerance)>& judge) {
    constexpr double kMostFlops = 2e7;
    int runs = 0;
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      for_each_case(precision, [&](const Node& original) {
        if (original.types.empty() || original.inputs.empty() || original.flops() > kMostFlops) return;
        LoneNode lone(original, precision);
        if (!edit(lone)) return;
        const NamedValues expected = reference::evaluate(lone.graph, values_of(lone.inputs));
        for (const Variant* variant : variants_for(original, {*device, precision})) {
          SCOPED_TRACE(fmt::format("{} on {}", variant->name, original.signature()));
          const TuningOptions pin{variant->deterministic, {{std::string(original.op->name), variant->name}}};
          Runtime runtime(*device, {precision, false, {}, true, pin});
          judge(run_once(runtime, lone.graph, lone.inputs), expected, error_tolerance(original, precision));
          ++runs;
        }
      });
    }
    EXPECT_GT(runs, 0);
  }

  static void expect_close(const NamedValues& actual, const NamedValues& expected, double tolerance) {
    EXPECT_TRUE(are_close(actual, expected, tolerance));
  }
};

TEST_P(Variants, MatchTheReferenceInFp32) { expect_all_match_the_reference(Precision::fp32); }
TEST_P(Variants, MatchTheReferenceInBf16) { expect_all_match_the_reference(Precision::bf16); }

TEST_P(Variants, MatchTheReferenceInTf32) {
  if (device->info().is_host) {
    EXPECT_TRUE(refuses_with([&] { Runtime(*device, {Precision::tf32}); }, {"tf32", "GPU"}));
  } else {
    expect_all_match_the_reference(Precision::tf32);
  }
}

TEST_P(Variants, EveryOpThatHasOneHasACase) {
  std::set<const Op*> covered;
  for (const Precision precision : precisions()) {
    for_each_case(precision, [&](const Node& node) { covered.insert(node.op); });
  }
  for (const Variant& variant : all_variants()) {
    if (variant.backend != device->info().backend || variant.op->name.starts_with("test_")) continue;
    EXPECT_TRUE(covered.contains(variant.op)) << variant.op->name;
  }
}

TEST_P(Variants, IgnoreIndicesOutsideTheTable) {
  const auto edit = [](LoneNode& lone) {
    const Node& node = *lone.node;
    if (!node.is(kGatherRows) && !node.is(kScatterRows) && !node.is(kPickColumns) &&
        !node.is(kPlaceColumns) && !node.is(kSoftmaxCrossEntropy)) {
      return false;
    }
    const auto count = static_cast<int32_t>(node.op->input_range(node, 1).value().high);
    const std::array outside{count, -1, std::numeric_limits<int32_t>::max(),
                             std::numeric_limits<int32_t>::min()};
    const auto indices = lone.inputs.at("1").elements<int32_t>();
    std::copy_n(outside.begin(), std::min(outside.size(), indices.size()), indices.begin());
    return true;
  };
  run_edited(edit, expect_close);
}

TEST_P(Variants, AttendToNothingInAWhollyMaskedSample) {
  const auto edit = [](LoneNode& lone) {
    if (!lone.node->is(kAttention)) return false;
    const auto mask = lone.inputs.at("4").elements<int32_t>();
    for (size_t at = 0; at < mask.size(); at += attention_dimensions(*lone.node).batch) mask[at] = 0;
    return true;
  };
  run_edited(edit, [](const NamedValues& actual, const NamedValues& expected, double tolerance) {
    expect_close(actual, expected, tolerance);
    EXPECT_EQ(actual.at("out 0")[0], 0);
    EXPECT_EQ(actual.at("out 1")[0], 0);
  });
}

TEST_P(Variants, NeverHideANan) {
  const auto edit = [](LoneNode& lone) {
    const Node& node = *lone.node;
    // Top-k ranks NaN last by contract.
    if (node.is(kTopK) || !is_floating(node.inputs[0].dtype())) return false;
    for (const Tensor& input : node.inputs) {
      HostTensor& given = lone.inputs.at(std::string(input.node().attributes.description()));
      // Flags are all set, since a masked row may rightly drop its NaN.
      if (input.dtype() == DType::i32 && node.op->input_range == nullptr) {
        std::ranges::fill(given.elements<int32_t>(), 1);
      }
    }
    encode(std::array{std::nan("")}, node.inputs[0].dtype(), lone.inputs.at("0").bytes.data());
    return true;
  };
  run_edited(edit, [](const NamedValues& actual, const NamedValues& expected, double) {
    const auto has_nan = [](const reference::Values& values) {
      return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
    };
    for (const auto& [name, values] : expected) EXPECT_EQ(has_nan(actual.at(name)), has_nan(values)) << name;
  });
}

TALLY_ON_EACH_DEVICE(Variants);

}  // namespace
}  // namespace tally::test
