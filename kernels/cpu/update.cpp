// The optimizer's two passes over all tensors at once, cut into equal chunks so that large and small tensors
// share the threads evenly. Both run at the speed of memory.
#include "engine/ops/update.h"

#include <numeric>

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/update_formulas.inc"
#undef TALLY_FORMULA

struct Chunk {
  int input;
  int64_t start, count;
};

/// Of every `stride`th input from `first` on.
std::vector<Chunk> chunks_of(const Node& node, int first, int stride) {
  constexpr int64_t kChunk = 16384;
  std::vector<Chunk> chunks;
  for (int input = first; input < std::ssize(node.inputs); input += stride) {
    const int64_t count = node.inputs[input].type().count();
    for (int64_t start = 0; start < count; start += kChunk)
      chunks.push_back({input, start, std::min(kChunk, count - start)});
  }
  return chunks;
}

int64_t norm_workspace(const Node& node) {
  return std::ssize(chunks_of(node, 0, 1)) * int64_t{sizeof(double)};
}

double sum_of_squares(const float* x, int64_t count) {
  return sum_over(count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats value = load(x + at, lanes);
    return value * value;
  });
}

Launch prepare_norm(const Node& node, const KernelContext& context) {
  return [chunks = chunks_of(node, 0, 1), team = Team(node, context)](const Operands& operands) {
    auto* sums = static_cast<double*>(operands.workspace);
    team.share(std::ssize(chunks), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const auto [input, start, count] = chunks[index];
        sums[index] = sum_of_squares(operands.input<float>(input) + start, count);
      }
    });
    *operands.output<float>() = static_cast<float>(std::accumulate(sums, sums + chunks.size(), 0.0));
  };
}

template <UpdateRule Rule>
void update_chunk(const Operands& operands, const Chunk& chunk, const UpdateFactors factors) {
  constexpr int kRoles = inputs_a_tensor(Rule);
  float* tensors[kRoles];
  for (int role = 0; role < kRoles; ++role)
    tensors[role] = operands.input<float>(chunk.input + role) + chunk.start;
  for_each_vector(chunk.count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    Floats values[kRoles];
    HWY_UNROLL(4)
    for (int role = 0; role < kRoles; ++role) values[role] = load(tensors[role] + at, lanes);
    update_element<Rule, VectorMath>(factors, values);
    HWY_UNROLL(4)
    for (int role = 0; role < kRoles; ++role) {
      if (role != 1) store(values[role], tensors[role] + at, lanes);
    }
  });
}

template <UpdateRule Rule>
Launch prepare_rule(const Node& node, const KernelContext& context) {
  return [chunks = chunks_of(node, UpdateAttributes::kScalarInputs, inputs_a_tensor(Rule)),
          settings = UpdateSettings(node.as<UpdateAttributes>()),
          team = Team(node, context)](const Operands& operands) HWY_ATTR {
    const UpdateFactors factors = update_factors<Rule>(settings, *operands.input<float>(0),
                                                       *operands.input<float>(1), *operands.input<float>(2));
    team.share(std::ssize(chunks), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) update_chunk<Rule>(operands, chunks[index], factors);
    });
  };
}

Launch prepare_update(const Node& node, const KernelContext& context) {
  if (node.is(kSgd)) return prepare_rule<UpdateRule::sgd>(node, context);
  return node.is(kRmsProp) ? prepare_rule<UpdateRule::rms_prop>(node, context)
                           : prepare_rule<UpdateRule::adam>(node, context);
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(norm_workspace);
HWY_EXPORT(prepare_norm);
HWY_EXPORT(prepare_update);

const RegisterVariant kNorm{{
    .op = &kSquaredNorm,
    .backend = "cpu",
    .name = "chunks",
    .workspace = [](const Node& node,
                    const KernelContext&) { return HWY_DYNAMIC_DISPATCH(norm_workspace)(node); },
    .prepare = TALLY_BEST_TARGET(prepare_norm),
}};

RegisterVariant register_update(const Op& op) {
  return RegisterVariant(
      {.op = &op, .backend = "cpu", .name = "chunks", .prepare = TALLY_BEST_TARGET(prepare_update)});
}
[[maybe_unused]] const std::array kUpdates{register_update(kSgd), register_update(kRmsProp),
                                           register_update(kAdam)};

}  // namespace
}  // namespace tally::cpu
#endif
