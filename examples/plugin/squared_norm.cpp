// The sum of squares of several tensors, by which gradients are clipped. Each thread takes a share of every
// tensor.
#include <numeric>

#include "engine/ops/update.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

double share_of_squares(const float* values, int64_t count, int parts, int64_t part) {
  const int64_t first = part_start(count, parts, part);
  return sum_over(part_start(count, parts, part + 1) - first, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats value = load(values + first + at, lanes);
    return value * value;
  });
}

Launch prepare_shares(const Node& node, const KernelContext& context) {
  std::vector<int64_t> counts(node.inputs.size());
  std::ranges::transform(node.inputs, counts.begin(),
                         [](const Tensor& input) { return input.type().count(); });
  return [counts, team = Team(node, context)](const Operands& operands) {
    auto* sums = static_cast<double*>(operands.workspace);
    team.share(team.size(), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        sums[part] = 0;
        for (size_t input = 0; input < counts.size(); ++input)
          sums[part] += share_of_squares(operands.input<float>(input), counts[input], team.size(), part);
      }
    });
    *operands.output<float>() = static_cast<float>(std::accumulate(sums, sums + team.size(), 0.0));
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_shares);
const RegisterVariant kShares{{
    .op = &kSquaredNorm,
    .backend = "cpu",
    .name = "example",
    // The order of its sums depends on the number of threads.
    .deterministic = false,
    .workspace =
        [](const Node&, const KernelContext& context) {
          return context.device.info().threads * int64_t{sizeof(double)};
        },
    .prepare = TALLY_BEST_TARGET(prepare_shares),
}};

}  // namespace
}  // namespace tally::cpu
#endif
