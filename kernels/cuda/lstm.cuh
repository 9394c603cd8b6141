#pragma once

#include "kernels/cuda/kernel.cuh"

// The LSTM cell on N neighbouring units of one row, for the plain kernels and for the products that end in
// it. Loading is apart from finishing, so that a product can fetch early.

namespace tally::cuda {

inline constexpr int kGates = 4;

/// The row's units from `unit` on, in a state that is `width` wide.
struct CellPosition {
  Index row, unit, width;

  __device__ Index in_state() const { return row * width + unit; }
  __device__ Index in_gates(int gate) const { return (row * kGates + gate) * width + unit; }
};

template <class Element, int N>
struct GatePacks {
  Pack<Element, N> at[kGates];

  __device__ static GatePacks load_from(const Element* gates, const CellPosition& position) {
    GatePacks packs;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) packs.at[gate] = load<N>(gates + position.in_gates(gate));
    return packs;
  }
  __device__ LstmGates<float> operator[](int lane) const {
    return {at[0][lane], at[1][lane], at[2][lane], at[3][lane]};
  }
};

template <class Element, int N>
struct CellForward {
  const float* previous_cell;
  const int* active;
  Element* hidden;
  float* cell;

  struct Fetched {
    Pack<float, N> previous_cell;
    int active;
  };

  __device__ Fetched fetch(const CellPosition& position) const {
    return {load<N>(previous_cell + position.in_state()), active[position.row]};
  }

  __device__ void finish(const CellPosition& position, const Fetched& fetched,
                         const GatePacks<Element, N>& gates) const {
    Pack<float, N> new_hidden;
    Pack<float, N> new_cell;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      const auto state = lstm_forward<MathFor<Element>>(gates[lane], fetched.previous_cell[lane]);
      new_hidden.set(lane, fetched.active != 0 ? state.hidden : 0);
      new_cell.set(lane, fetched.active != 0 ? state.cell : 0);
    }
    store(hidden + position.in_state(), new_hidden);
    store(cell + position.in_state(), new_cell);
  }
};

template <class Element, int N>
struct CellBackward {
  const Element* gates;
  const float* previous_cell;
  const int* active;
  const float* cell_gradient;
  Element* gate_gradients;
  float* previous_cell_gradient;

  /// Both gradient ops start with the same three inputs and have the same outputs.
  static CellBackward from(const Operands& operands, int cell_gradient_input) {
    return {operands.input<Element>(0),  operands.input<float>(1),
            operands.input<int>(2),      operands.input<float>(cell_gradient_input),
            operands.output<Element>(0), operands.output<float>(1)};
  }

  struct Fetched {
    GatePacks<Element, N> gates;
    Pack<float, N> previous_cell, cell_gradient;
    int active;
  };

  __device__ Fetched fetch(const CellPosition& position) const {
    return {GatePacks<Element, N>::load_from(gates, position), load<N>(previous_cell + position.in_state()),
            load<N>(cell_gradient + position.in_state()), active[position.row]};
  }

  template <class HiddenGradient>
  __device__ void finish(const CellPosition& position, const Fetched& fetched,
                         const HiddenGradient& hidden_gradient) const {
    Pack<float, N> by_gate[kGates];
    Pack<float, N> by_cell;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      auto gradients = lstm_backward<MathFor<Element>>(fetched.gates[lane], fetched.previous_cell[lane],
                                                       hidden_gradient[lane], fetched.cell_gradient[lane]);
      if (fetched.active == 0) gradients = {};
      by_gate[0].set(lane, gradients.gates.input);
      by_gate[1].set(lane, gradients.gates.forget);
      by_gate[2].set(lane, gradients.gates.candidate);
      by_gate[3].set(lane, gradients.gates.output);
      by_cell.set(lane, gradients.previous_cell);
    }
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) store(gate_gradients + position.in_gates(gate), by_gate[gate]);
    store(previous_cell_gradient + position.in_state(), by_cell);
  }
};

}  // namespace tally::cuda
