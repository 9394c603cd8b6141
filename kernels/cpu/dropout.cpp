// The ops that drop elements of rows. Each reads and writes a row once, and draws as it goes.
#include <cmath>

#include "engine/ops/residual_norm.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

struct Rows {
  int64_t count, width;
  DropoutRate rate;
};

void mask_row(const Rows& rows, const Operands& operands, int64_t row) {
  const RowDropout drop(rows.rate, operands, 0, row);
  uint8_t* mask = operands.output<uint8_t>() + row * rows.width;
  for_each_vector(rows.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    float kept[kLanes];
    store(drop(Floats(1.0F), at), kept);
    for (int64_t lane = 0; lane < lanes; ++lane) mask[at + lane] = kept[lane] != 0 ? 1 : 0;
  });
}

template <class Element>
void relu_row(const Rows& rows, const Operands& operands, int64_t row) {
  const RowDropout drop(rows.rate, operands, 1, row);
  const Element* from = operands.input<Element>(0) + row * rows.width;
  Element* to = operands.output<Element>() + row * rows.width;
  for_each_vector(rows.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats x = load(from + at, lanes);
    store(drop(choose(x < Floats(0.0F), Floats(0.0F), x), at), to + at, lanes);
  });
}

template <class Term>
HWY_INLINE float mean_over(int64_t count, const Term& term) {
  return static_cast<float>(sum_over(count, term) / static_cast<double>(count));
}

template <class Element>
void norm_row(const Rows& rows, const Operands& operands, int64_t row) {
  const int64_t first = row * rows.width;
  const RowDropout drop(rows.rate, operands, 5, row);
  const float* before = operands.input<float>(0) + first;
  const Element* branch = operands.input<Element>(1) + first;
  const float* bias = operands.input<float>(2);
  const float* scale = operands.input<float>(3);
  const float* shift = operands.input<float>(4);
  float* stream = operands.output<float>(0) + first;
  Element* normed = operands.output<Element>(1) + first;
  Element* standardized = operands.output<Element>(2) + first;

  const Floats mean(mean_over(rows.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats x = load(before + at, lanes) + drop(load(branch + at, lanes) + load(bias + at, lanes), at);
    store(x, stream + at, lanes);
    return x;
  }));
  const float variance = mean_over(rows.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats centred = load(stream + at, lanes) - mean;
    return centred * centred;
  });
  const auto inverse = static_cast<float>(1 / std::sqrt(variance + kLayerNormEpsilon));
  operands.output<float>(3)[row] = inverse;
  for_each_vector(rows.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats x = (load(stream + at, lanes) - mean) * Floats(inverse);
    store(x, standardized + at, lanes);
    store(multiply_add(x, load(scale + at, lanes), load(shift + at, lanes)), normed + at, lanes);
  });
}

template <class Element>
void norm_grad_row(const Rows& rows, const Operands& operands, int64_t row) {
  const int64_t width = rows.width;
  const RowDropout drop(rows.rate, operands, 5, row);
  const float* by_later = operands.input<float>(0) + row * width;
  const Element* by_norm = operands.input<Element>(1) + row * width;
  const Element* standardized = operands.input<Element>(2) + row * width;
  const Floats inverse(operands.input<float>(3)[row]);
  const float* scale = operands.input<float>(4);
  float* by_stream = operands.output<float>(0) + row * width;
  Element* by_branch = operands.output<Element>(1) + row * width;
  float* sums = operands.output<float>(2) + row / kNormGroupRows * 3 * width;
  if (row % kNormGroupRows == 0) std::fill_n(sums, 3 * width, 0.0F);

  const auto scaled = [&](int64_t at, int64_t lanes)
                          TALLY_INLINE { return load(by_norm + at, lanes) * load(scale + at, lanes); };
  const Floats mean(mean_over(width, scaled));
  const Floats slope(mean_over(width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    return scaled(at, lanes) * load(standardized + at, lanes);
  }));
  for_each_vector(width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const Floats x = load(standardized + at, lanes);
    const Floats arriving = load(by_norm + at, lanes);
    const Floats total =
        multiply_add(inverse, scaled(at, lanes) - mean - x * slope, load(by_later + at, lanes));
    const Floats dropped = drop(total, at);
    store(total, by_stream + at, lanes);
    store(dropped, by_branch + at, lanes);
    const auto add = [&](Floats term, float* to) TALLY_INLINE { store(load(to, lanes) + term, to, lanes); };
    add(dropped, sums + at);
    add(arriving * x, sums + width + at);
    add(arriving, sums + 2 * width + at);
  });
}

Launch prepare_rows(const Node& node, const KernelContext& context) {
  const bool masks = node.is(kDropoutMask);
  const Rows rows{node.types[0].shape[0], node.types[0].shape[1],
                  masks ? node.as<DropoutMaskAttributes>().rate : node.as<DropoutRate>()};
  const auto run = with_element(node.types[node.types.size() > 1 ? 1 : 0].dtype, [&]<class Element>(Element) {
    return masks                    ? &mask_row
           : node.is(kReluDropout)  ? &relu_row<Element>
           : node.is(kResidualNorm) ? &norm_row<Element>
                                    : &norm_grad_row<Element>;
  });
  // Whole groups go to a thread, so that their sums have one order.
  return [rows, run, team = Team(node, context)](const Operands& operands) {
    team.share(ceil_div(rows.count, kNormGroupRows), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * kNormGroupRows; row < std::min(end * kNormGroupRows, rows.count); ++row) {
        run(rows, operands, row);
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

HWY_EXPORT(prepare_rows);

Variant row_variant(const Op& op) {
  return {.op = &op, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_rows)};
}

const RegisterVariant kMask{row_variant(kDropoutMask)};
const RegisterVariant kRelu{row_variant(kReluDropout)};
const RegisterVariant kNorm{row_variant(kResidualNorm)};
const RegisterVariant kNormGrad{row_variant(kResidualNormGrad)};

}  // namespace
}  // namespace tally::cpu
#endif
