// A whole cell, forward or backward, in one pass with every intermediate value in registers.
#include "engine/ops/recurrent.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

template <class Element>
HWY_INLINE LstmGates<Floats> load_gates(const Element* first, int64_t width, int64_t lanes) {
  return {load(first, lanes), load(first + width, lanes), load(first + 2 * width, lanes),
          load(first + 3 * width, lanes)};
}

template <class Element>
void forward_row(const Operands& operands, int64_t row, int64_t width) {
  const Element* gates = operands.input<Element>(0) + 4 * row * width;
  const float* previous = operands.input<float>(1) + row * width;
  Element* hidden = operands.output<Element>(0) + row * width;
  float* cell = operands.output<float>(1) + row * width;
  if (operands.input<int32_t>(2)[row] == 0) {
    std::fill_n(hidden, width, Element{});
    std::fill_n(cell, width, 0.0F);
    return;
  }
  for_each_vector(width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const auto state =
        lstm_forward<VectorMath>(load_gates(gates + at, width, lanes), load(previous + at, lanes));
    store(state.hidden, hidden + at, lanes);
    store(state.cell, cell + at, lanes);
  });
}

template <class Element>
void backward_row(const Operands& operands, int64_t row, int64_t width) {
  const Element* gates = operands.input<Element>(0) + 4 * row * width;
  const float* previous = operands.input<float>(1) + row * width;
  const Element* hidden_gradient = operands.input<Element>(3) + row * width;
  const float* cell_gradient = operands.input<float>(4) + row * width;
  Element* gate_gradients = operands.output<Element>(0) + 4 * row * width;
  float* previous_gradient = operands.output<float>(1) + row * width;
  if (operands.input<int32_t>(2)[row] == 0) {
    std::fill_n(gate_gradients, 4 * width, Element{});
    std::fill_n(previous_gradient, width, 0.0F);
    return;
  }
  for_each_vector(width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    const auto gradients =
        lstm_backward<VectorMath>(load_gates(gates + at, width, lanes), load(previous + at, lanes),
                                  load(hidden_gradient + at, lanes), load(cell_gradient + at, lanes));
    store(gradients.gates.input, gate_gradients + at, lanes);
    store(gradients.gates.forget, gate_gradients + width + at, lanes);
    store(gradients.gates.candidate, gate_gradients + 2 * width + at, lanes);
    store(gradients.gates.output, gate_gradients + 3 * width + at, lanes);
    store(gradients.previous_cell, previous_gradient + at, lanes);
  });
}

Launch prepare_cell(const Node& node, const KernelContext& context) {
  const auto run_row = with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    return node.is(kLstmCell) ? &forward_row<Element> : &backward_row<Element>;
  });
  return [run_row, rows = node.inputs[1].dim(0), width = node.inputs[1].dim(1),
          team = Team(node, context)](const Operands& operands) {
    team.share(rows, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) run_row(operands, row, width);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_cell);
const RegisterVariant kForward{
    {.op = &kLstmCell, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_cell)}};
const RegisterVariant kBackward{
    {.op = &kLstmCellGrad, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_cell)}};

}  // namespace
}  // namespace tally::cpu
#endif
