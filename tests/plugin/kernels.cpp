// Variants as a researcher's first attempts turn out.
#include <cstdlib>

#include "engine/ops/update.h"
#include "engine/runtime/variant.h"

namespace tally {
namespace {

/// Leaves out what lies past `Most` elements of a tensor.
template <int64_t Most>
Launch sum_of_first(const Node& node, const KernelContext&) {
  std::vector<int64_t> counts(node.inputs.size());
  for (size_t input = 0; input < counts.size(); ++input)
    counts[input] = std::min(node.inputs[input].type().count(), Most);
  return [counts](const Operands& operands) {
    double sum = 0;
    for (size_t input = 0; input < counts.size(); ++input) {
      for (const double value : std::span(operands.input<float>(input), counts[input])) sum += value * value;
    }
    *operands.output<float>() = static_cast<float>(sum);
  };
}

// It ranks below the shipped kernel, so it would be the one that judges.
const RegisterVariant kWrong{
    {.op = &kSquaredNorm, .backend = "cpu", .name = "wrong", .rank = -1, .prepare = sum_of_first<2>}};

/// Each is there only when its variable is set.
bool register_if(const char* variable, const Variant& variant) {
  if (std::getenv(variable) != nullptr) const RegisterVariant registered(variant);
  return true;
}

const bool kForgotToRename = register_if(
    "TALLY_TEST_TWIN", {.op = &kSquaredNorm, .backend = "cpu", .name = "chunks", .prepare = sum_of_first<2>});

const bool kCrashesInBf16 = register_if(
    "TALLY_TEST_CRASH",
    {.op = &kSquaredNorm,
     .backend = "cpu",
     .name = "crash",
     .supports = [](const Node&,
                    const KernelContext& context) { return context.precision == Precision::bf16; },
     .prepare = [](const Node&, const KernelContext&) -> Launch { std::abort(); }});

}  // namespace
}  // namespace tally
