// Additive attention one row at a time. The [rows, positions, width] activations are computed where they
// are needed and never stored, and masked positions cost nothing.
#include "engine/ops/attention.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

struct Dimensions : AttentionDimensions {
  /// Where a position of a sample starts in the keys or values.
  int64_t memory_at(int64_t position, int64_t sample) const { return (position * batch + sample) * width; }
  /// From one of a sample's positions or queries to the next.
  int64_t step() const { return batch * width; }
};

/// Computes row `index` of the queries, or position `index` of the memory, which belongs to `sample`.
using Task = void (*)(Dimensions size, const Operands& operands, int64_t index, int64_t sample);

/// Loads from one of a sample's rows, and starts fetching the next: they are too far apart for the hardware
/// to follow.
template <class Element>
HWY_INLINE Floats load_ahead(const Element* from, int64_t lanes, int64_t row_stride) {
  prefetch_line(from + row_stride);
  return load(from, lanes);
}

/// tanh of one fixed row plus one of the rows that stream by.
template <class Element>
HWY_INLINE Floats activation(const Element* fixed, const Element* streamed, int64_t lanes,
                             int64_t row_stride) {
  return tanh(load(fixed, lanes) + load_ahead(streamed, lanes, row_stride));
}

/// Writes the sum of `count` rows, each times its weight.
template <class Element>
void weighted_sum(const Element* rows, int64_t row_stride, const float* weights, int64_t weight_stride,
                  int64_t count, int64_t width, Element* result) {
  for_each_stretch(width, [&](int64_t start, int64_t columns) HWY_ATTR {
    ColumnSums sums(columns);
    for (int64_t row = 0; row < count; ++row) {
      const float weight = weights[row * weight_stride];
      if (weight == 0) continue;
      const Element* from = rows + row * row_stride + start;
      sums.add([&](int64_t at, int64_t lanes)
                   TALLY_INLINE { return load_ahead(from + at, lanes, row_stride) * Floats(weight); });
    }
    convert(sums.data(), result + start, columns);
  });
}

template <class Element>
void attend(const Dimensions size, const Operands& operands, int64_t row, int64_t sample) {
  const Element* query = operands.input<Element>(0) + row * size.width;
  const float* vector = operands.input<float>(3);
  float* weights = operands.output<float>(1) + row * size.positions;
  bool any_kept = false;
  for (int64_t position = 0; position < size.positions; ++position) {
    weights[position] = -kInfinity;
    if (operands.input<int32_t>(4)[position * size.batch + sample] == 0) continue;
    any_kept = true;
    const Element* key = operands.input<Element>(1) + size.memory_at(position, sample);
    weights[position] = static_cast<float>(sum_over(size.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      return activation(query + at, key + at, lanes, size.step()) * load(vector + at, lanes);
    }));
  }
  if (any_kept) {
    store_softmax(weights, size.positions, normalizer_of(weights, size.positions), 1, weights);
  } else {
    std::fill_n(weights, size.positions, 0.0F);
  }
  weighted_sum(operands.input<Element>(2) + size.memory_at(0, sample), size.step(), weights, 1,
               size.positions, size.width, operands.output<Element>(0) + row * size.width);
}

template <class Element>
void score_gradients_of(const Dimensions& size, const Element* values, const float* weights,
                        const Element* context_gradient, float* gradients) {
  double mean = 0;
  for (int64_t position = 0; position < size.positions; ++position) {
    gradients[position] = 0;
    if (weights[position] == 0) continue;
    const Element* value = values + size.memory_at(position, 0);
    gradients[position] =
        static_cast<float>(sum_over(size.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
          return load_ahead(value + at, lanes, size.step()) * load(context_gradient + at, lanes);
        }));
    mean += double{weights[position]} * gradients[position];
  }
  for (int64_t position = 0; position < size.positions; ++position) {
    gradients[position] = static_cast<float>(weights[position] * (gradients[position] - mean));
  }
}

HWY_INLINE Floats slope(Floats activated) { return Floats(1.0F) - activated * activated; }

template <class Element>
void store_times_vector(const ColumnSums& sums, const float* vector, Element* result, int64_t columns) {
  for_each_vector(columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    store(load(sums.data() + at) * load(vector + at, lanes), result + at, lanes);
  });
}

template <class Element>
void query_gradient(const Dimensions size, const Operands& operands, int64_t row, int64_t sample) {
  float* score_gradients = operands.output<float>(1) + row * size.positions;
  score_gradients_of(size, operands.input<Element>(2) + size.memory_at(0, sample),
                     operands.input<float>(4) + row * size.positions,
                     operands.input<Element>(5) + row * size.width, score_gradients);
  for_each_stretch(size.width, [&](int64_t start, int64_t columns) HWY_ATTR {
    const int64_t in_row = row * size.width + start;
    const Element* query = operands.input<Element>(0) + in_row;
    float* by_vector = operands.output<float>(2) + in_row;
    std::fill_n(by_vector, columns, 0.0F);
    ColumnSums by_query(columns);
    for (int64_t position = 0; position < size.positions; ++position) {
      if (score_gradients[position] == 0) continue;
      const Floats gradient(score_gradients[position]);
      const Element* key = operands.input<Element>(1) + size.memory_at(position, sample) + start;
      by_query.add([&](int64_t at, int64_t lanes) TALLY_INLINE {
        const Floats activated = activation(query + at, key + at, lanes, size.step());
        store(multiply_add(gradient, activated, load(by_vector + at, lanes)), by_vector + at, lanes);
        return gradient * slope(activated);
      });
    }
    store_times_vector(by_query, operands.input<float>(3) + start, operands.output<Element>(0) + in_row,
                       columns);
  });
}

template <class Element>
void key_gradient(const Dimensions size, const Operands& operands, int64_t position, int64_t sample) {
  for_each_stretch(size.width, [&](int64_t start, int64_t columns) HWY_ATTR {
    const int64_t in_memory = size.memory_at(position, sample) + start;
    const Element* key = operands.input<Element>(1) + in_memory;
    ColumnSums sums(columns);
    for (int64_t row = sample; row < size.rows; row += size.batch) {
      const float gradient = operands.input<float>(3)[row * size.positions + position];
      if (gradient == 0) continue;
      const Element* query = operands.input<Element>(0) + row * size.width + start;
      sums.add([&](int64_t at, int64_t lanes) TALLY_INLINE {
        return Floats(gradient) * slope(activation(key + at, query + at, lanes, size.step()));
      });
    }
    store_times_vector(sums, operands.input<float>(2) + start, operands.output<Element>() + in_memory,
                       columns);
  });
}

template <class Element>
void value_gradient(const Dimensions size, const Operands& operands, int64_t position, int64_t sample) {
  weighted_sum(operands.input<Element>(1) + sample * size.width, size.step(),
               operands.input<float>(0) + sample * size.positions + position, size.batch * size.positions,
               size.rows / size.batch, size.width,
               operands.output<Element>() + size.memory_at(position, sample));
}

Launch prepare_attention(const Node& node, const KernelContext& context) {
  const Dimensions size{attention_dimensions(node)};
  const Task task = with_element(node.types[0].dtype, [&]<class Element>(Element) -> Task {
    if (node.is(kAttention)) return attend<Element>;
    if (node.is(kAttentionQueryGrad)) return query_gradient<Element>;
    return node.is(kAttentionKeyGrad) ? key_gradient<Element> : value_gradient<Element>;
  });
  const bool by_row = node.is(kAttention) || node.is(kAttentionQueryGrad);
  const int64_t tasks_a_sample = by_row ? size.rows / size.batch : size.positions;
  return [=, team = Team(node, context)](const Operands& operands) {
    // A sample's tasks run one after another, while what they share is in cache.
    team.share(size.batch * tasks_a_sample, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const int64_t sample = at / tasks_a_sample;
        const int64_t turn = at % tasks_a_sample;
        task(size, operands, by_row ? turn * size.batch + sample : turn, sample);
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

HWY_EXPORT(prepare_attention);

Variant attention_variant(const Op& op) {
  return {.op = &op, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_attention)};
}

const RegisterVariant kForward{attention_variant(kAttention)};
const RegisterVariant kByQuery{attention_variant(kAttentionQueryGrad)};
const RegisterVariant kByKey{attention_variant(kAttentionKeyGrad)};
const RegisterVariant kByValue{attention_variant(kAttentionValueGrad)};

}  // namespace
}  // namespace tally::cpu
#endif
