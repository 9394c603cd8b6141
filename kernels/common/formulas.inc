// The scalar maths of the fused kernels, written once for floats on the GPU and SIMD vectors on the CPU.
// It has no include guard, so that Highway can compile it for each instruction set. Before including it,
// inside a namespace, define TALLY_FORMULA as the functions' qualifiers.
//
// `Number` has the four arithmetic operators and is constructible from a float. `Math` has static
// sigmoid, tanh and sqrt for it.

template <class Number>
struct LstmGates {
  Number input, forget, candidate, output;
};

template <class Number>
struct LstmCellState {
  Number hidden, cell;
};

template <class Math, class Number>
TALLY_FORMULA LstmGates<Number> activate(const LstmGates<Number>& gates) {
  return {Math::sigmoid(gates.input), Math::sigmoid(gates.forget), Math::tanh(gates.candidate),
          Math::sigmoid(gates.output)};
}

template <class Math, class Number>
TALLY_FORMULA LstmCellState<Number> lstm_forward(const LstmGates<Number>& gates, Number previous_cell) {
  const LstmGates<Number> open = activate<Math>(gates);
  const Number cell = open.forget * previous_cell + open.input * open.candidate;
  return {open.output * Math::tanh(cell), cell};
}

template <class Number>
struct LstmGradients {
  LstmGates<Number> gates;
  Number previous_cell;
};

/// Computes the activations again, which costs less than storing them.
template <class Math, class Number>
TALLY_FORMULA LstmGradients<Number> lstm_backward(const LstmGates<Number>& gates, Number previous_cell,
                                                  Number hidden_gradient, Number cell_gradient) {
  const Number one(1.0F);
  const LstmGates<Number> open = activate<Math>(gates);
  const Number squashed = Math::tanh(open.forget * previous_cell + open.input * open.candidate);
  const Number cell = cell_gradient + hidden_gradient * open.output * (one - squashed * squashed);
  return {{cell * open.candidate * open.input * (one - open.input),
           cell * previous_cell * open.forget * (one - open.forget),
           cell * open.input * (one - open.candidate * open.candidate),
           hidden_gradient * squashed * open.output * (one - open.output)},
          cell * open.forget};
}
