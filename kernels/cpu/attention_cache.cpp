// A query reads each listed key once for all its heads, and then each value, straight from the cache.
#include "engine/ops/attention_cache.h"

#include <span>

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

struct Sizes {
  int64_t rows, width, heads, entries, positions;

  explicit Sizes(const Node& node)
      : rows(node.inputs[0].dim(0)),
        width(node.inputs[0].dim(1)),
        heads(node.as<CachedAttentionAttributes>().heads),
        entries(node.inputs[1].dim(0)),
        positions(node.inputs[2].dim(1)) {}

  /// A row's context, and each head's weights.
  int64_t scratch_floats() const { return round_up(width + heads * (positions + 1), 16); }
};

template <class Element>
void attend(const Sizes& sizes, const Operands& operands, int64_t row, float* context) {
  const int64_t width = sizes.width;
  const int64_t head_width = width / sizes.heads;
  const auto weights_of = [&](int64_t head) { return context + width + head * (sizes.positions + 1); };
  // Calls `visit(weight, head's first column, key and value)` for each pair that the row sees, and counts
  // them.
  const auto for_each_seen = [&](const auto& visit) TALLY_INLINE {
    int64_t seen = 0;
    const auto see = [&](const Element* pair) TALLY_INLINE {
      for (int64_t head = 0; head < sizes.heads; ++head)
        visit(weights_of(head)[seen], head * head_width, pair);
      ++seen;
    };
    for (const int32_t entry :
         std::span(operands.input<int32_t>(2) + row * sizes.positions, sizes.positions)) {
      if (0 <= entry && entry < sizes.entries) see(operands.input<Element>(1) + 2 * width * entry);
    }
    if (operands.inputs.size() > 3) see(operands.input<Element>(3) + 2 * width * row);
    return seen;
  };

  const Element* query = operands.input<Element>(0) + row * width;
  const float scale = 1 / std::sqrt(static_cast<float>(head_width));
  const int64_t seen = for_each_seen([&](float& score, int64_t first, const Element* pair) TALLY_INLINE {
    score = scale * static_cast<float>(sum_over(head_width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
              return load(query + first + at, lanes) * load(pair + first + at, lanes);
            }));
  });
  for (int64_t head = 0; head < sizes.heads; ++head) {
    store_softmax(weights_of(head), seen, normalizer_of(weights_of(head), seen), 1, weights_of(head));
  }
  std::fill_n(context, width, 0.0F);
  for_each_seen([&](float weight, int64_t first, const Element* pair) TALLY_INLINE {
    for_each_vector(head_width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      float* sum = context + first + at;
      store(multiply_add(Floats(weight), load(pair + width + first + at, lanes), load(sum, lanes)), sum,
            lanes);
    });
  });
  convert(context, operands.output<Element>() + row * width, width);
}

int64_t scratch_bytes(const Node& node, const KernelContext& context) {
  return Team(node, context).size() * Sizes(node).scratch_floats() * size_of(DType::f32);
}

Launch prepare_cached(const Node& node, const KernelContext& context) {
  return [run = with_element(node.types[0].dtype, []<class Element>(Element) { return &attend<Element>; }),
          sizes = Sizes(node), team = Team(node, context)](const Operands& operands) {
    team.share(team.size(), [&](int64_t begin, int64_t end) {
      float* scratch = static_cast<float*>(operands.workspace) + begin * sizes.scratch_floats();
      const int64_t last = part_start(sizes.rows, team.size(), end);
      for (int64_t row = part_start(sizes.rows, team.size(), begin); row < last; ++row) {
        run(sizes, operands, row, scratch);
      }
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

Launch prepare_store(const Node& node, const KernelContext& context) {
  return [bytes = node.inputs[1].type().bytes(), blocks = node.inputs[0].dim(0) / node.inputs[1].dim(0),
          team = Team(node, context)](const Operands& operands) {
    const int64_t block = *operands.input<int32_t>(2);
    if (0 <= block && block < blocks)
      team.copy(operands.input<std::byte>(0) + block * bytes, operands.inputs[1], bytes);
  };
}

HWY_EXPORT(scratch_bytes);
HWY_EXPORT(prepare_cached);
const RegisterVariant kAttend{{.op = &kCachedAttention,
                               .backend = "cpu",
                               .name = "simd",
                               .workspace = TALLY_BEST_TARGET(scratch_bytes),
                               .prepare = TALLY_BEST_TARGET(prepare_cached)}};
const RegisterVariant kStore{
    {.op = &kStoreBlock, .backend = "cpu", .name = "copy", .prepare = prepare_store}};

}  // namespace
}  // namespace tally::cpu
#endif
