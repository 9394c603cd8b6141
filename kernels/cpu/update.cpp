// The optimizer's two passes over all tensors at once, cut into equal chunks so that large and small tensors
// share the threads evenly. Both run at the speed of memory.
#include "engine/ops/update.h"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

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

void update_chunk(const Operands& operands, const Chunk& chunk, const AdamFactors factors) {
  float* weights = operands.input<float>(chunk.input) + chunk.start;
  const float* gradients = operands.input<float>(chunk.input + 1) + chunk.start;
  float* firsts = operands.input<float>(chunk.input + 2) + chunk.start;
  float* seconds = operands.input<float>(chunk.input + 3) + chunk.start;
  for_each_vector(chunk.count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    Floats weight = load(weights + at, lanes);
    Floats first = load(firsts + at, lanes);
    Floats second = load(seconds + at, lanes);
    adam_update<VectorMath>(factors, load(gradients + at, lanes), weight, first, second);
    store(weight, weights + at, lanes);
    store(first, firsts + at, lanes);
    store(second, seconds + at, lanes);
  });
}

Launch prepare_adam(const Node& node, const KernelContext& context) {
  return [chunks = chunks_of(node, AdamAttributes::kScalarInputs, AdamAttributes::kInputsATensor),
          adam = node.as<AdamAttributes>(), team = Team(node, context)](const Operands& operands) HWY_ATTR {
    const AdamFactors factors =
        adam_factors(static_cast<float>(1 - adam.beta1), static_cast<float>(1 - adam.beta2),
                     static_cast<float>(adam.epsilon), static_cast<float>(adam.clip_norm),
                     *operands.input<float>(0), *operands.input<float>(1), *operands.input<float>(2));
    team.share(std::ssize(chunks), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) update_chunk(operands, chunks[index], factors);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(norm_workspace);
HWY_EXPORT(prepare_norm);
HWY_EXPORT(prepare_adam);

const RegisterVariant kNorm{{
    .op = &kSquaredNorm,
    .backend = "cpu",
    .name = "chunks",
    .workspace = [](const Node& node,
                    const KernelContext&) { return HWY_DYNAMIC_DISPATCH(norm_workspace)(node); },
    .prepare = TALLY_BEST_TARGET(prepare_norm),
}};
const RegisterVariant kUpdate{
    {.op = &kAdam, .backend = "cpu", .name = "chunks", .prepare = TALLY_BEST_TARGET(prepare_adam)}};

}  // namespace
}  // namespace tally::cpu
#endif
