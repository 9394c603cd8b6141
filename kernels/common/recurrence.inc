// The cells of engine/ops/recurrence.h, for both back ends. Include it after formulas.inc, in the same way.
// `Number` also has `<` and `choose(condition, yes, no)`.

/// A cell uses the first gate_count() or all of them.
template <class Number>
struct Gates {
  Number at[kKeptGates];
};

template <class Number>
struct CellState {
  Number hidden, memory;
  Gates<Number> kept;
};

template <Cell kCell, class Math, class Number>
TALLY_FORMULA CellState<Number> cell_forward(const Gates<Number>& projected, const Gates<Number>& product,
                                             Number previous_memory) {
  const Number zero(0.0F);
  const Number first = projected.at[0] + product.at[0];
  if constexpr (kCell == Cell::relu) {
    return {choose(first < zero, zero, first), zero, {{zero, zero, zero, zero}}};
  } else if constexpr (kCell == Cell::gru) {
    const Number second = projected.at[1] + product.at[1];
    const Number candidate = Math::tanh(projected.at[2] + Math::sigmoid(first) * product.at[2]);
    const Number state = candidate + Math::sigmoid(second) * (previous_memory - candidate);
    return {state, state, {{first, second, projected.at[2], product.at[2]}}};
  } else {
    const LstmGates<Number> gates{first, projected.at[1] + product.at[1], projected.at[2] + product.at[2],
                                  projected.at[3] + product.at[3]};
    const LstmCellState<Number> state = lstm_forward<Math>(gates, previous_memory);
    return {state.hidden, state.cell, {{gates.input, gates.forget, gates.candidate, gates.output}}};
  }
}

template <class Number>
struct CellGradients {
  Gates<Number> projected, product;
  Number previous_memory;
};

/// A plain cell's one kept value is its hidden state.
template <Cell kCell, class Math, class Number>
TALLY_FORMULA CellGradients<Number> cell_backward(const Gates<Number>& kept, Number previous_memory,
                                                  Number hidden_gradient, Number memory_gradient) {
  const Number zero(0.0F);
  if constexpr (kCell == Cell::relu) {
    const Gates<Number> gates{{choose(zero < kept.at[0], hidden_gradient, zero), zero, zero, zero}};
    return {gates, gates, zero};
  } else if constexpr (kCell == Cell::gru) {
    const Number one(1.0F);
    const Number reset = Math::sigmoid(kept.at[0]);
    const Number update = Math::sigmoid(kept.at[1]);
    const Number candidate = Math::tanh(kept.at[2] + reset * kept.at[3]);
    const Number d_state = hidden_gradient + memory_gradient;
    const Number d_candidate = d_state * (one - update) * (one - candidate * candidate);
    const Number d_reset = d_candidate * kept.at[3] * reset * (one - reset);
    const Number d_update = d_state * (previous_memory - candidate) * update * (one - update);
    return {{{d_reset, d_update, d_candidate, zero}},
            {{d_reset, d_update, d_candidate * reset, zero}},
            d_state * update};
  } else {
    const LstmGradients<Number> d =
        lstm_backward<Math>(LstmGates<Number>{kept.at[0], kept.at[1], kept.at[2], kept.at[3]},
                            previous_memory, hidden_gradient, memory_gradient);
    const Gates<Number> gates{{d.gates.input, d.gates.forget, d.gates.candidate, d.gates.output}};
    return {gates, gates, d.previous_cell};
  }
}
