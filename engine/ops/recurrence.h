#pragma once

#include "engine/graph/graph.h"

// The sequential part of a recurrent layer, for all its steps and both its directions. The input's share of
// the gates is a plain product before it, and each weight's gradient one after it.
//
// Sequences are time-major, and the two directions lie one after the other, so every tensor here has
// directions * steps * batch rows. Sample b has lengths[b] steps (i32[batch], clamped to the steps there are)
// and then padding, where every result is zero. The second direction runs backwards from the sample's own
// end. Weights are f32[gates * width, width], rounded to the activations' dtype when they are used.

namespace tally {

/// As PyTorch defines them and orders their gates, with no second bias.
enum class Cell : uint8_t { relu, gru, lstm };

constexpr int gate_count(Cell cell) {
  if (cell == Cell::relu) return 1;
  return cell == Cell::gru ? 3 : 4;
}

/// A gated cell keeps four values a unit for its gradient: an LSTM its gates before their activations, and a
/// GRU its first two, then the input's and the state's shares of the third.
inline constexpr int kKeptGates = 4;

/// projected input, lengths, a weight for each direction -> hidden
/// A gated cell also gives its kept gates and its f32 memory: an LSTM's cell, or a GRU's unrounded state.
extern const Op kRecurrence;
/// d hidden, lengths, the weights, and hidden (plain) or the kept gates and memory (gated) -> d projected
/// input A GRU also gives the gradient of its product of state and weight, which for the others is the same.
extern const Op kRecurrenceGrad;

struct RecurrenceAttributes {
  Cell cell;
  int directions;
  std::string text() const;
};

/// Of a node of either op.
struct RecurrenceDimensions {
  static constexpr int kFirstWeight = 2;

  Cell cell;
  int directions;
  int64_t steps, batch, width;
  DType dtype;

  int64_t rows() const { return directions * steps * batch; }
  int64_t gate_width() const { return gate_count(cell) * width; }
  int first_kept_input() const { return kFirstWeight + directions; }
};
RecurrenceDimensions recurrence_dimensions(const Node& node);

/// Takes [steps * batch, gates * width] and a weight for each direction, and gives each one's hidden states.
Tensors recurrence(Cell cell, const Tensors& projected, const Tensors& weights, Tensor lengths);

}  // namespace tally
