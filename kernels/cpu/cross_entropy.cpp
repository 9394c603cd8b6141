// A row's loss and gradient while the row is in cache, so the logits cross the memory bus once each way.
#include "engine/ops/loss.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

template <class Element>
void run_row(const Operands& operands, int64_t row, const CrossEntropyAttributes& attributes,
             int64_t columns) {
  const auto [classes, smoothing] = attributes;
  const Element* logits = operands.input<Element>(0) + row * columns;
  const int64_t label = operands.input<int32_t>(1)[row];
  const float weight = operands.input<float>(2)[row];
  Element* gradients = operands.output<Element>(0) + row * columns;

  const bool labelled = 0 <= label && label < classes;
  const double chosen = labelled ? static_cast<float>(logits[label]) : 0;
  const Normalizer normalizer = normalizer_of(logits, classes);
  const double loss = normalizer.logarithm() - chosen;
  const double share = smoothing / static_cast<double>(classes);
  const auto logit = [&](int64_t at, int64_t lanes) TALLY_INLINE { return load(logits + at, lanes); };
  const double correction = smoothing > 0 ? smoothing * chosen - share * sum_over(classes, logit) : 0;
  operands.output<float>(1)[row] = static_cast<float>((loss + correction) * weight);

  const Floats shift(normalizer.shift);
  const Floats scale(static_cast<float>(weight / normalizer.sum));
  const Floats offset(static_cast<float>(-share * weight));
  for_each_vector(classes, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    store(multiply_add(exp(logit(at, lanes) - shift), scale, offset), gradients + at, lanes);
  });
  if (labelled)
    gradients[label] = Element(static_cast<float>((std::expm1(-loss) + smoothing - share) * weight));
  std::fill(gradients + classes, gradients + columns, Element{});
}

Launch prepare_cross_entropy(const Node& node, const KernelContext& context) {
  const Tensor& logits = node.inputs[0];
  return [run = with_element(logits.dtype(), []<class Element>(Element) { return &run_row<Element>; }),
          rows = logits.dim(0), columns = logits.dim(1), attributes = node.as<CrossEntropyAttributes>(),
          team = Team(node, context)](const Operands& operands) {
    team.share(rows, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) run(operands, row, attributes, columns);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_cross_entropy);
const RegisterVariant kRows{{.op = &kSoftmaxCrossEntropy,
                             .backend = "cpu",
                             .name = "simd",
                             .prepare = TALLY_BEST_TARGET(prepare_cross_entropy)}};

}  // namespace
}  // namespace tally::cpu
#endif
