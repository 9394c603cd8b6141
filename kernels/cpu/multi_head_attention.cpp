// One head of one sentence at a time. Its keys and values are widened into a thread's scratch memory, where
// they stay in cache while strips of queries pass over them. Only one strip's scores ever exist.
#include "engine/ops/multi_head_attention.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = 4, kTileColumns = 2 * kLanes, kStripRows = 32;

/// In scratch memory, with room for whole tiles. What lies past its real rows and columns is arbitrary, and
/// reaches only the same places of a product.
struct Matrix {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
};

struct Left {
  const float* data;
  int64_t row_step, depth_step;
};
Left as_it_is(const Matrix& matrix) { return {matrix.data, matrix.stride, 1}; }
Left transposed(const Matrix& matrix) { return {matrix.data, 1, matrix.stride}; }

struct Sizes {
  int64_t rows, columns, depth;
};

HWY_NOINLINE void multiply(Left left, Matrix right, Matrix result, Sizes sizes, bool add = false) {
  for (int64_t row = 0; row < sizes.rows; row += kTileRows) {
    for (int64_t column = 0; column < sizes.columns; column += kTileColumns) {
      Floats low[kTileRows];
      Floats high[kTileRows];
      HWY_UNROLL(4)
      for (int64_t down = 0; down < kTileRows; ++down) {
        low[down] = add ? load(result[row + down] + column) : Floats(0.0F);
        high[down] = add ? load(result[row + down] + column + kLanes) : Floats(0.0F);
      }
      for (int64_t step = 0; step < sizes.depth; ++step) {
        const Floats first = load(right[step] + column);
        const Floats second = load(right[step] + column + kLanes);
        HWY_UNROLL(4)
        for (int64_t down = 0; down < kTileRows; ++down) {
          const Floats factor(left.data[(row + down) * left.row_step + step * left.depth_step]);
          low[down] = multiply_add(factor, first, low[down]);
          high[down] = multiply_add(factor, second, high[down]);
        }
      }
      HWY_UNROLL(4)
      for (int64_t down = 0; down < kTileRows; ++down) {
        store(low[down], result[row + down] + column);
        store(high[down], result[row + down] + column + kLanes);
      }
    }
  }
}

HWY_NOINLINE void transpose(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  const hn::Full128<float> four;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const auto line = [&](int64_t down) TALLY_INLINE { return hn::LoadU(four, from[row + down] + column); };
      const auto even_low = hn::InterleaveLower(four, line(0), line(2));
      const auto even_high = hn::InterleaveUpper(four, line(0), line(2));
      const auto odd_low = hn::InterleaveLower(four, line(1), line(3));
      const auto odd_high = hn::InterleaveUpper(four, line(1), line(3));
      hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, to[column] + row);
      hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, to[column + 1] + row);
      hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, to[column + 2] + row);
      hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, to[column + 3] + row);
    }
  }
}

/// One thread's matrices. Those from `flipped_values` on serve the gradient alone.
struct Scratch {
  Matrix keys, values, flipped_keys, queries, weights, strip;
  Matrix flipped_values, by_key, by_value, by_context, by_score;
  int64_t floats = 0;

  Scratch(const MultiHeadLayout& x, float* memory) {
    const int64_t width = round_up(x.head_width, kTileColumns);
    const int64_t length = round_up(std::min(x.longest, x.key_rows), kTileColumns);
    const auto place = [&](std::initializer_list<Matrix*> matrices, int64_t rows, int64_t stride) {
      for (Matrix* matrix : matrices) {
        *matrix = {memory != nullptr ? memory + floats : nullptr, stride};
        floats += rows * stride;
      }
    };
    // The extra vector keeps the rows of a long sentence from falling into the same cache sets.
    place({&keys, &values, &by_key, &by_value}, length, width);
    place({&flipped_keys, &flipped_values}, width, length + kLanes);
    place({&queries, &strip, &by_context}, kStripRows, width);
    place({&weights, &by_score}, kStripRows, length + kLanes);
  }
};

struct Span {
  int64_t first = 0, count = 0;
  int64_t end() const { return first + count; }
};

/// One head's columns of some rows of a tensor.
struct Slice {
  void* data;
  DType dtype;
  int64_t stride, column, width;
  Span rows;

  HWY_NOINLINE void read(Matrix to) const {
    with_element(dtype, [&]<class Element>(Element) TALLY_INLINE {
      for (int64_t row = 0; row < rows.count; ++row) convert(at<Element>(row), to[row], width);
    });
  }
  HWY_NOINLINE void write(Matrix from) const {
    with_element(dtype, [&]<class Element>(Element) TALLY_INLINE {
      for (int64_t row = 0; row < rows.count; ++row) convert(from[row], at<Element>(row), width);
    });
  }
  template <class Element>
  Element* at(int64_t row) const {
    return static_cast<Element*>(data) + (rows.first + row) * stride + column;
  }
};

class Head {
 public:
  Head(const MultiHeadLayout& layout, const Operands& operands, const Scratch& scratch, int64_t head,
       Span queries, Span keys)
      : x_(layout), operands_(operands), s_(scratch), head_(head), queries_(queries), keys_(keys) {
    key_slice(operands.inputs, 0).read(s_.keys);
    key_slice(operands.inputs, x_.width).read(s_.values);
    transpose(s_.keys, s_.flipped_keys, keys.count, x_.head_width);
  }

  void forward() const {
    for (Span strip = strip_from(queries_.first); strip.count > 0; strip = strip_from(strip.end())) {
      const int64_t keys = score(strip);
      for (int64_t row = strip.first; row < strip.end(); ++row) {
        operands_.output<float>(1)[row * x_.heads + head_] =
            to_weights(s_.weights[row - strip.first], row, keys);
      }
      multiply(as_it_is(s_.weights), s_.values, s_.strip, {strip.count, x_.head_width, keys});
      slice(operands_.outputs[0], x_.width, strip).write(s_.strip);
    }
  }

  void backward() const {
    transpose(s_.values, s_.flipped_values, keys_.count, x_.head_width);
    for (const Matrix& sums : {s_.by_key, s_.by_value}) std::fill(sums[0], sums[keys_.count], 0.0F);
    for (Span strip = strip_from(queries_.first); strip.count > 0; strip = strip_from(strip.end())) {
      const int64_t keys = score(strip);
      slice(operands_.inputs[x_.context_input], x_.width, strip).read(s_.strip);
      slice(operands_.inputs[x_.context_input + 2], x_.width, strip).read(s_.by_context);
      multiply(as_it_is(s_.by_context), s_.flipped_values, s_.by_score, {strip.count, keys, x_.head_width});
      for (int64_t row = 0; row < strip.count; ++row) to_gradients(row, strip.first + row, keys);
      multiply(as_it_is(s_.by_score), s_.keys, s_.strip, {strip.count, x_.head_width, keys});
      slice(operands_.outputs[0], x_.query_stride, strip).write(s_.strip);
      multiply(transposed(s_.by_score), s_.queries, s_.by_key, {keys, x_.head_width, strip.count}, true);
      multiply(transposed(s_.weights), s_.by_context, s_.by_value, {keys, x_.head_width, strip.count}, true);
    }
    key_slice(operands_.outputs, 0).write(s_.by_key);
    key_slice(operands_.outputs, x_.width).write(s_.by_value);
  }

 private:
  Slice slice(void* data, int64_t stride, Span rows, int64_t column = 0) const {
    return {data, x_.dtype, stride, column + head_ * x_.head_width, x_.head_width, rows};
  }
  Slice key_slice(const std::vector<void*>& tensors, int64_t column) const {
    return slice(tensors[x_.keys_input], x_.key_stride, keys_, x_.key_column + column);
  }
  Span strip_from(int64_t row) const { return {row, std::min(kStripRows, queries_.end() - row)}; }
  int64_t seen_by(int64_t row) const { return x_.causal ? row - queries_.first + 1 : keys_.count; }

  /// Puts the strip's unscaled scores in `weights`, and gives the number of keys that it sees.
  int64_t score(Span strip) const {
    const int64_t keys = seen_by(strip.end() - 1);
    slice(operands_.inputs[0], x_.query_stride, strip).read(s_.queries);
    multiply(as_it_is(s_.queries), s_.flipped_keys, s_.weights, {strip.count, keys, x_.head_width});
    return keys;
  }

  /// `x` with zeros, or `rest`, where the row sees no key.
  HWY_INLINE Floats visible(Floats x, int64_t row, int64_t at, float rest = 0) const {
    return first_lanes(x, std::clamp<int64_t>(seen_by(row) - at, 0, kLanes), rest);
  }

  /// Turns a row of scores into dropped weights, and gives the logarithm of their denominator.
  float to_weights(float* weights, int64_t row, int64_t keys) const {
    if (keys == 0) return 0;
    Floats largest(-kInfinity);
    for (int64_t at = 0; at < keys; at += kLanes) {
      const Floats scores = visible(load(weights + at) * Floats(scale_), row, at, -kInfinity);
      store(scores, weights + at);
      largest = hn::Max(largest.raw, scores.raw);
    }
    const Floats shift = safe_shift(hn::MaxOfLanes(kFloats, largest.raw));
    Floats sum(0.0F);
    for (int64_t at = 0; at < keys; at += kLanes) {
      const Floats power = exp(load(weights + at) - shift);
      store(power, weights + at);
      sum = sum + power;
    }
    const float total = hn::ReduceSum(kFloats, sum.raw);
    const RowDropout drop(x_.dropout, operands_, x_.dropout_input, row);
    for (int64_t at = 0; at < keys; at += kLanes) {
      store(drop(load(weights + at) * Floats(1 / total), head_ * kDropoutColumnsAHead + at), weights + at);
    }
    return hn::GetLane(shift.raw) + std::log(total);
  }

  /// Turns a row of scores into dropped weights, and their gradients into those of the unscaled scores.
  void to_gradients(int64_t in_strip, int64_t row, int64_t keys) const {
    const Floats normalizer(operands_.input<float>(x_.context_input + 1)[row * x_.heads + head_]);
    const Floats mean(static_cast<float>(sum_over(x_.head_width, [&](int64_t at, int64_t) TALLY_INLINE {
      return load(s_.by_context[in_strip] + at) * load(s_.strip[in_strip] + at);
    })));
    const RowDropout drop(x_.dropout, operands_, x_.dropout_input, row);
    for (int64_t at = 0; at < keys; at += kLanes) {
      const Floats weights = exp(load(s_.weights[in_strip] + at) * Floats(scale_) - normalizer);
      const Floats dropped = drop(weights, head_ * kDropoutColumnsAHead + at);
      const Floats by_score = (dropped * load(s_.by_score[in_strip] + at) - weights * mean) * Floats(scale_);
      store(visible(dropped, row, at), s_.weights[in_strip] + at);
      store(visible(by_score, row, at), s_.by_score[in_strip] + at);
    }
  }

  const MultiHeadLayout& x_;
  const Operands& operands_;
  const Scratch& s_;
  int64_t head_;
  Span queries_, keys_;
  float scale_ = static_cast<float>(x_.score_scale());
};

/// Calls `visit(queries, keys)` with the rows of each sentence, and gives those of the last.
template <class Visit>
std::pair<Span, Span> for_each_sentence(const MultiHeadLayout& x, const Operands& operands,
                                        const Visit& visit) {
  const auto next = [&](Span before, int input, int64_t sentence, int64_t rows) -> Span {
    return {before.end(), std::clamp<int64_t>(operands.input<int32_t>(input)[sentence], 0,
                                              std::min(x.longest, rows - before.end()))};
  };
  Span queries;
  Span keys;
  for (int64_t sentence = 0; sentence < x.sentences; ++sentence) {
    queries = next(queries, x.query_lengths_input, sentence, x.rows);
    keys = next(keys, x.key_lengths_input, sentence, x.key_rows);
    visit(queries, keys);
  }
  return {queries, keys};
}

void clear_from(void* tensor, int64_t row, int64_t rows, int64_t row_bytes) {
  std::memset(static_cast<std::byte*>(tensor) + row * row_bytes, 0, (rows - row) * row_bytes);
}

void run_part(const MultiHeadLayout& x, const Operands& operands, bool forward, int64_t part, int64_t parts) {
  const auto cost_of = [](Span queries, Span keys) { return (queries.count + 1) * (keys.count + 1) - 1; };
  int64_t total = 0;
  const auto [last_queries, last_keys] = for_each_sentence(
      x, operands, [&](Span queries, Span keys) { total += x.heads * cost_of(queries, keys); });
  if (part == 0) {
    const int64_t element = size_of(x.dtype);
    clear_from(operands.outputs[0], last_queries.end(), x.rows,
               element * (forward ? x.width : x.query_stride));
    if (forward) {
      clear_from(operands.outputs[1], last_queries.end(), x.rows, x.heads * size_of(DType::f32));
    } else {
      clear_from(operands.outputs[x.keys_input], last_keys.end(), x.key_rows, element * x.key_stride);
    }
  }

  const int64_t floats = Scratch(x, nullptr).floats;
  float* memory = static_cast<float*>(operands.workspace) + part * floats;
  // Stray bits would be harmless, but subnormal ones are slow.
  std::fill_n(memory, floats, 0.0F);
  const Scratch scratch(x, memory);
  const int64_t begin = part_start(total, parts, part);
  const int64_t end = part_start(total, parts, part + 1);
  int64_t done = 0;
  for_each_sentence(x, operands, [&](Span queries, Span keys) {
    const int64_t cost = cost_of(queries, keys);
    for (int64_t head = 0; head < x.heads && cost > 0; ++head, done += cost) {
      if (done < begin || done >= end) continue;
      const Head work(x, operands, scratch, head, queries, keys);
      forward ? work.forward() : work.backward();
    }
  });
}

int64_t scratch_bytes(const Node& node, const KernelContext& context) {
  return Team(node, context).size() * Scratch(MultiHeadLayout(node), nullptr).floats * size_of(DType::f32);
}

Launch prepare_heads(const Node& node, const KernelContext& context) {
  return [x = MultiHeadLayout(node), forward = node.is(kMultiHeadAttention),
          team = Team(node, context)](const Operands& operands) {
    team.share(team.size(), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(x, operands, forward, part, team.size());
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(scratch_bytes);
HWY_EXPORT(prepare_heads);

Variant strips_variant(const Op& op) {
  return {.op = &op,
          .backend = "cpu",
          .name = "strips",
          .workspace = TALLY_BEST_TARGET(scratch_bytes),
          .prepare = TALLY_BEST_TARGET(prepare_heads)};
}

const RegisterVariant kForward{strips_variant(kMultiHeadAttention)};
const RegisterVariant kBackward{strips_variant(kMultiHeadAttentionGrad)};

}  // namespace
}  // namespace tally::cpu
#endif
