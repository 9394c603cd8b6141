#pragma once

#include "engine/ops/recurrence.h"
#include "kernels/cuda/kernel.cuh"

// What the variants of a recurrence share: the cell of one unit, forward or backward.

namespace tally::cuda {

__device__ inline float choose(bool condition, float yes, float no) { return condition ? yes : no; }

#define TALLY_FORMULA __device__ inline
#include "kernels/common/recurrence.inc"
#undef TALLY_FORMULA

/// `done` counts the steps that this pass has taken in the direction.
struct UnitPosition {
  int direction, done, sample, unit;
};

/// The tensors of a node of either op. Each step multiplies a row of `depth()` with `kProducts * width`
/// columns.
template <Cell kCell, class Stored, bool kForward>
struct RecurrentCells {
  using Element = Stored;
  static constexpr bool kIsForward = kForward;
  static constexpr int kGates = gate_count(kCell);
  static constexpr int kProducts = kForward ? kGates : 1;
  static constexpr int kKept = kCell == Cell::relu ? 1 : kKeptGates;

  int steps, batch, width;
  const int* lengths;
  /// The projected input, or the hidden states' gradient.
  const Element* arriving;
  /// The forward pass writes these two, and the backward pass reads them.
  Element* kept;
  float* memory;
  /// The first output, and the one whose rows the next step multiplies.
  Element *result, *multiplied;
  /// [directions, batch, width]: the memory or its gradient, from step to step. It starts the workspace.
  float* carried;

  static RecurrentCells from(const RecurrenceDimensions& size, const Operands& operands) {
    RecurrentCells cells{static_cast<int>(size.steps), static_cast<int>(size.batch),
                         static_cast<int>(size.width), operands.input<int>(1), operands.input<Element>(0)};
    void* const* saved = kForward ? operands.outputs.data() + 1 : &operands.inputs[size.first_kept_input()];
    if (!kForward || kCell != Cell::relu) cells.kept = static_cast<Element*>(saved[0]);
    if (kCell != Cell::relu) cells.memory = static_cast<float*>(saved[1]);
    cells.result = operands.output<Element>(0);
    cells.multiplied = operands.output<Element>(!kForward && kCell == Cell::gru ? 1 : 0);
    cells.carried = static_cast<float*>(operands.workspace);
    return cells;
  }

  constexpr int depth() const { return kForward ? width : kGates * width; }
  constexpr int step_of(int direction, int done) const {
    return kForward == (direction == 0) ? done : steps - 1 - done;
  }
  constexpr Index row_of(int direction, int done, int sample) const {
    return (Index{direction} * steps + step_of(direction, done)) * batch + sample;
  }
  /// What the step after `done` steps multiplies: [batch, depth].
  constexpr Element* left_of(int direction, int done) const {
    return multiplied + row_of(direction, done - 1, 0) * depth();
  }

  /// All that a cell needs besides the product, so that its loads can be under way meanwhile.
  struct Fetched {
    Gates<float> gates;
    float carried, hidden_gradient, previous_memory;
    bool active;
  };

  __device__ Fetched fetch(const UnitPosition& at) const {
    const Index row = row_of(at.direction, at.done, at.sample);
    Fetched fetched{};
    fetched.active = step_of(at.direction, at.done) < lengths[at.sample];
    if (kCell != Cell::relu && at.done > 0) fetched.carried = carried_at(at);
    if constexpr (kForward) {
      fetched.gates = load_gates<kGates>(arriving, row, at.unit);
    } else {
      fetched.gates = load_gates<kKept>(kept, row, at.unit);
      fetched.hidden_gradient = widen(arriving[row * width + at.unit]);
      if (kCell != Cell::relu && at.done + 1 < steps)
        fetched.previous_memory = memory[row_of(at.direction, at.done + 1, at.sample) * width + at.unit];
    }
    return fetched;
  }

  __device__ void finish(const UnitPosition& at, const Fetched& fetched, const Gates<float>& product) const {
    using Math = MathFor<Element>;
    const Index row = row_of(at.direction, at.done, at.sample);
    if constexpr (kForward) {
      CellState<float> state{};
      if (fetched.active) state = cell_forward<kCell, Math>(fetched.gates, product, fetched.carried);
      narrow(state.hidden, result[row * width + at.unit]);
      if constexpr (kCell != Cell::relu) {
        store_gates<kKept>(state.kept, kept, row, at.unit);
        carried_at(at) = memory[row * width + at.unit] = state.memory;
      }
    } else {
      CellGradients<float> gradients{};
      if (fetched.active) {
        gradients = cell_backward<kCell, Math>(fetched.gates, fetched.previous_memory,
                                               fetched.hidden_gradient + product.at[0], fetched.carried);
      }
      store_gates<kGates>(gradients.projected, result, row, at.unit);
      if constexpr (kCell == Cell::gru) store_gates<kGates>(gradients.product, multiplied, row, at.unit);
      if constexpr (kCell != Cell::relu) carried_at(at) = gradients.previous_memory;
    }
  }

  __device__ float& carried_at(const UnitPosition& at) const {
    return carried[(Index{at.direction} * batch + at.sample) * width + at.unit];
  }

  template <int kCount, class From>
  __device__ Gates<float> load_gates(const From* matrix, Index row, int unit) const {
    Gates<float> gates{};
#pragma unroll
    for (int gate = 0; gate < kCount; ++gate)
      gates.at[gate] = widen(matrix[(row * kCount + gate) * width + unit]);
    return gates;
  }

  template <int kCount>
  __device__ void store_gates(const Gates<float>& gates, Element* matrix, Index row, int unit) const {
#pragma unroll
    for (int gate = 0; gate < kCount; ++gate)
      narrow(gates.at[gate], matrix[(row * kCount + gate) * width + unit]);
  }
};

inline int64_t carried_bytes(const RecurrenceDimensions& size) {
  return round_up(size.directions * size.batch * size.width * int64_t{sizeof(float)}, kBlockAlignment);
}

/// Calls `body.operator()<Cells>()` with the node's RecurrentCells.
template <class Body>
Launch with_cells(const Node& node, const Body& body) {
  return with_element(node.inputs[0].dtype(), [&]<class Element>() -> Launch {
    const auto with_cell = [&]<Cell kCell>() -> Launch {
      return node.is(kRecurrence) ? body.template operator()<RecurrentCells<kCell, Element, true>>()
                                  : body.template operator()<RecurrentCells<kCell, Element, false>>();
    };
    const Cell cell = node.as<RecurrenceAttributes>().cell;
    if (cell == Cell::relu) return with_cell.template operator()<Cell::relu>();
    return cell == Cell::gru ? with_cell.template operator()<Cell::gru>()
                             : with_cell.template operator()<Cell::lstm>();
  });
}

}  // namespace tally::cuda
