#include "kernels/cpu/recurrence/cells.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/recurrence.inc"
#undef TALLY_FORMULA

template <int kCount, class Element>
HWY_INLINE Gates<Floats> load_gates(const Element* first, int64_t stride, int64_t lanes) {
  Gates<Floats> gates{};
#pragma GCC unroll 4
  for (int gate = 0; gate < kCount; ++gate) gates.at[gate] = load(first + gate * stride, lanes);
  return gates;
}

template <int kCount, class Element>
HWY_INLINE void store_gates(const Gates<Floats>& gates, Element* first, int64_t stride, int64_t lanes) {
#pragma GCC unroll 4
  for (int gate = 0; gate < kCount; ++gate) store(gates.at[gate], first + gate * stride, lanes);
}

template <class Element>
HWY_INLINE void store_next(Floats x, const CellRun& run, int64_t at, int64_t lanes) {
  if (std::is_same_v<Element, Bfloat16> && run.next_is_widened) {
    const Floats rounded = hn::PromoteTo(kFloats, hn::DemoteTo(kHalves, x.raw));
    store(rounded, static_cast<float*>(run.next) + at, lanes);
  } else {
    store(x, static_cast<Element*>(run.next) + at, lanes);
  }
}

template <Cell kCell, class Element>
void forward(const RecurrenceDimensions& size, const Operands& operands, const CellRun& run) {
  constexpr int kGates = gate_count(kCell);
  const int64_t width = size.width;
  const int64_t start = run.row * width;
  for (int64_t unit = run.first_unit; unit < run.end_unit; unit += kLanes) {
    const int64_t lanes = run.end_unit - unit;
    const CellState<Floats> state = cell_forward<kCell, VectorMath>(
        load_gates<kGates>(operands.input<Element>(0) + kGates * start + unit, width, lanes),
        load_gates<kGates>(run.sums + unit, run.gate_stride, kLanes), load(run.carried + unit));
    store(state.hidden, operands.output<Element>(0) + start + unit, lanes);
    store_next<Element>(state.hidden, run, unit, lanes);
    if constexpr (kCell != Cell::relu) {
      store_gates<kKeptGates>(state.kept, operands.output<Element>(1) + kKeptGates * start + unit, width,
                              lanes);
      store(state.memory, operands.output<float>(2) + start + unit, lanes);
      store(state.memory, run.carried + unit);
    }
  }
}

template <Cell kCell, class Element>
void backward(const RecurrenceDimensions& size, const Operands& operands, const CellRun& run) {
  constexpr int kGates = gate_count(kCell);
  constexpr int kKept = kCell == Cell::relu ? 1 : kKeptGates;
  const int64_t width = size.width;
  const int64_t start = run.row * width;
  const int kept = size.first_kept_input();
  for (int64_t unit = run.first_unit; unit < run.end_unit; unit += kLanes) {
    const int64_t lanes = run.end_unit - unit;
    const Floats previous =
        kCell == Cell::relu || run.previous_row < 0
            ? Floats(0.0F)
            : load(operands.input<float>(kept + 1) + run.previous_row * width + unit, lanes);
    const CellGradients<Floats> gradients = cell_backward<kCell, VectorMath>(
        load_gates<kKept>(operands.input<Element>(kept) + kKept * start + unit, width, lanes), previous,
        load(operands.input<Element>(0) + start + unit, lanes) + load(run.sums + unit),
        load(run.carried + unit));
    store_gates<kGates>(gradients.projected, operands.output<Element>(0) + kGates * start + unit, width,
                        lanes);
    if constexpr (kCell == Cell::gru)
      store_gates<kGates>(gradients.product, operands.output<Element>(1) + kGates * start + unit, width,
                          lanes);
    for (int gate = 0; gate < kGates; ++gate)
      store_next<Element>(gradients.product.at[gate], run, gate * width + unit, lanes);
    store(gradients.previous_memory, run.carried + unit);
  }
}

template <Cell kCell>
CellKernel kernel_of(const Node& node) {
  return with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    return node.is(kRecurrence) ? &forward<kCell, Element> : &backward<kCell, Element>;
  });
}

CellKernel choose_cell_kernel(const Node& node) {
  const Cell cell = node.as<RecurrenceAttributes>().cell;
  if (cell == Cell::relu) return kernel_of<Cell::relu>(node);
  return cell == Cell::gru ? kernel_of<Cell::gru>(node) : kernel_of<Cell::lstm>(node);
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(choose_cell_kernel);

}  // namespace

CellKernel cell_kernel(const Node& node) { return HWY_DYNAMIC_DISPATCH(choose_cell_kernel)(node); }

}  // namespace tally::cpu
#endif
