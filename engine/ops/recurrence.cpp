#include "engine/ops/recurrence.h"

#include <array>
#include <cmath>

#include "engine/graph/autodiff.h"
#include "engine/ops/ops.h"

namespace tally {
namespace {

constexpr int kFirstWeight = RecurrenceDimensions::kFirstWeight;

/// The forward op's outputs.
Types state_types(const RecurrenceDimensions& size) {
  const TensorType hidden{size.dtype, {size.rows(), size.width}};
  if (size.cell == Cell::relu) return {hidden};
  return {hidden, {size.dtype, {size.rows(), kKeptGates * size.width}}, {DType::f32, hidden.shape}};
}

/// Those of them that the gradient needs.
template <class Item>
std::vector<Item> kept_of(const std::vector<Item>& outputs) {
  return {outputs.begin() + (outputs.size() > 1 ? 1 : 0), outputs.end()};
}

Types infer(const Node& node) {
  const int directions = node.as<RecurrenceAttributes>().directions;
  require((directions == 1 || directions == 2) && std::ssize(node.inputs) >= kFirstWeight + directions,
          "there must be one or two directions, and a weight for each");
  require(is_floating(node.inputs[0].dtype()) && node.inputs[0].rank() == 2 && node.inputs[1].rank() == 1 &&
              node.inputs[kFirstWeight].rank() == 2,
          "needs floating matrices and a vector of lengths");
  const RecurrenceDimensions size = recurrence_dimensions(node);
  const bool forward = node.is(kRecurrence);
  const TensorType projected{size.dtype, {size.rows(), size.gate_width()}};
  const Types states = state_types(size);

  Types expected{forward ? projected : states[0], {DType::i32, {size.batch}}};
  expected.insert(expected.end(), directions, {DType::f32, {size.gate_width(), size.width}});
  if (!forward) std::ranges::copy(kept_of(states), std::back_inserter(expected));
  require(node.inputs.size() == expected.size(), "wrong input count");
  for (size_t input = 0; input < expected.size(); ++input)
    require(node.inputs[input].type() == expected[input], "input {} must be {}", input, expected[input]);
  return forward ? states : Types(size.cell == Cell::gru ? 2 : 1, projected);
}

/// A gated cell's hidden state and memory.
Tensors gated_cell(Cell cell, Tensor kept, Tensor previous_memory) {
  const Tensors gate = split_evenly(kept, kKeptGates, 1);
  if (cell == Cell::lstm) {
    const Tensor memory = sigmoid(gate[1]) * previous_memory + sigmoid(gate[0]) * tanh(gate[2]);
    return {sigmoid(gate[3]) * tanh(memory), memory};
  }
  const Tensor update = sigmoid(gate[1]);
  const Tensor memory =
      (1.0 - update) * tanh(gate[2] + sigmoid(gate[0]) * gate[3]) + update * previous_memory;
  return {memory, memory};
}

/// A gated cell's kept gates, or a plain cell's sum.
Tensor join_gates(Cell cell, Tensor projected, Tensor product) {
  if (cell != Cell::gru) return projected + product;
  const std::vector<int64_t> widths{projected.dim(1) / 3 * 2, projected.dim(1) / 3};
  const Tensors from_input = split(projected, widths, 1);
  const Tensors from_state = split(product, widths, 1);
  return concat({from_input[0] + from_state[0], from_input[1], from_state[1]}, 1);
}

/// What both decompositions share: tensors cut into one f32 matrix for each step of each direction.
class Unrolled {
 public:
  Unrolled(const Node& node, const Tensors& inputs)
      : size(recurrence_dimensions(node)),
        zero(zeros(inputs[0].graph(), {DType::f32, {size.batch, size.width}})),
        node_(node),
        inputs_(inputs),
        results_(node.types.size(), Tensors(size.directions * size.steps)) {}

  Tensors cut(int input) const {
    return split_evenly(cast(inputs_[input], DType::f32), size.directions * size.steps);
  }
  /// Where the forward pass is after `done` steps of a direction.
  int64_t place(int direction, int64_t done) const {
    return direction == 0 ? done : 2 * size.steps - 1 - done;
  }
  Tensor without_padding(Tensor x, int64_t place) const {
    return select(less(static_cast<double>(place % size.steps), restore_axis(inputs_[1], 1)), x, 0.0);
  }
  Tensor multiply(Tensor x, int direction, Transposed transposed) const {
    const Tensor weight = cast(inputs_[kFirstWeight + direction], size.dtype);
    return cast(matmul(cast(x, size.dtype), weight, transposed), DType::f32);
  }

  /// Stores one step of an output, and gives it back with its padding zeroed.
  Tensor put(int output, int64_t place, Tensor x) {
    return results_[output][place] = without_padding(x, place);
  }
  Tensors outputs() const {
    Tensors joined;
    for (const Tensors& steps : results_)
      joined.push_back(cast(concat(steps), node_.types[joined.size()].dtype));
    return joined;
  }

  const RecurrenceDimensions size;
  const Tensor zero;

 private:
  const Node& node_;
  const Tensors& inputs_;
  std::vector<Tensors> results_;
};

Tensors unrolled_forward(const Node& node, const Tensors& inputs) {
  Unrolled unrolled(node, inputs);
  const RecurrenceDimensions& size = unrolled.size;
  const Tensors projected = unrolled.cut(0);
  for (int direction = 0; direction < size.directions; ++direction) {
    Tensor hidden = unrolled.zero;
    Tensor memory = unrolled.zero;
    for (int64_t done = 0; done < size.steps; ++done) {
      const int64_t place = unrolled.place(direction, done);
      const Tensor gates =
          join_gates(size.cell, projected[place], unrolled.multiply(hidden, direction, {.b = true}));
      if (size.cell == Cell::relu) {
        hidden = unrolled.put(0, place, relu(gates));
        continue;
      }
      const Tensors state = gated_cell(size.cell, unrolled.put(1, place, gates), memory);
      hidden = unrolled.put(0, place, state[0]);
      memory = unrolled.put(2, place, state[1]);
    }
  }
  return unrolled.outputs();
}

Tensors unrolled_backward(const Node& node, const Tensors& inputs) {
  Unrolled unrolled(node, inputs);
  const RecurrenceDimensions& size = unrolled.size;
  const Tensors arriving = unrolled.cut(0);
  const Tensors kept = unrolled.cut(size.first_kept_input());
  const Tensors memories = size.cell == Cell::relu ? Tensors() : unrolled.cut(size.first_kept_input() + 1);
  for (int direction = 0; direction < size.directions; ++direction) {
    Tensor through_product = unrolled.zero;
    Tensor through_memory = unrolled.zero;
    for (int64_t done = size.steps - 1; done >= 0; --done) {
      const int64_t place = unrolled.place(direction, done);
      const Tensor d_hidden = arriving[place] + through_product;
      Tensor d_gates;
      if (size.cell == Cell::relu) {
        d_gates = select(less(0.0, kept[place]), d_hidden, 0.0);
      } else {
        const Tensors pulled = pull_back_through(
            [&](const Tensors& x) { return gated_cell(size.cell, x[0], x[1]); },
            {kept[place], done == 0 ? unrolled.zero : memories[unrolled.place(direction, done - 1)]},
            {d_hidden, through_memory});
        d_gates = pulled[0];
        through_memory = unrolled.without_padding(pulled[1], place);
      }
      if (size.cell == Cell::gru) {
        const Tensors parts = split(d_gates, {2 * size.width, size.width, size.width}, 1);
        unrolled.put(0, place, concat({parts[0], parts[1]}, 1));
        d_gates = concat({parts[0], parts[2]}, 1);
      }
      through_product =
          unrolled.multiply(unrolled.put(size.cell == Cell::gru ? 1 : 0, place, d_gates), direction, {});
    }
  }
  return unrolled.outputs();
}

Tensors gradient(const Node& node, const Tensors& output_gradients) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  Tensors inputs = node.inputs;
  inputs[0] = output_gradients[0];
  std::ranges::copy(kept_of(node.outputs()), std::back_inserter(inputs));
  const Tensors pulled = record(kRecurrenceGrad, inputs, node.attributes).outputs();
  Tensors gradients{pulled[0], {}};
  if (size.steps == 1) return gradients;

  // Each step's product read the state of the step before, so one product of shifted rows serves all steps.
  const int64_t rows = (size.steps - 1) * size.batch;
  const auto shifted = [&](Tensor both, int direction, bool later) {
    const Tensor own = split_evenly(both, size.directions)[direction];
    return later == (direction == 0) ? split(own, {size.batch, rows})[1] : split(own, {rows, size.batch})[0];
  };
  for (int direction = 0; direction < size.directions; ++direction) {
    gradients.push_back(
        record(kMatmul, {shifted(pulled.back(), direction, true), shifted(node.output(), direction, false)},
               MatmulAttributes{.transpose_a = true, .dtype = DType::f32})
            .output());
  }
  return gradients;
}

/// The first step has no product.
double flops(const Node& node) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  return 2.0 * static_cast<double>((size.rows() - size.directions * size.batch) * size.gate_width()) *
             static_cast<double>(size.width) +
         static_cast<double>(size.rows() * size.gate_width());
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  const auto steps = static_cast<double>(size.steps);
  // Half of these lengths are past the end, and so count as whole.
  if (input == 1) return ValueRange{1, 2 * steps};
  if (input == 0 || input >= size.first_kept_input()) return std::nullopt;
  // Larger weights would make rounding errors grow from step to step.
  const double limit = 1 / std::sqrt(static_cast<double>(size.width));
  return ValueRange{-limit, limit};
}

}  // namespace

const Op kRecurrence{
    .name = "recurrence",
    .infer = infer,
    .gradient = gradient,
    .decompose = unrolled_forward,
    .flops = flops,
    .input_range = input_range,
};

const Op kRecurrenceGrad{
    .name = "recurrence_grad",
    .infer = infer,
    .decompose = unrolled_backward,
    .flops = flops,
    .input_range = input_range,
};

std::string RecurrenceAttributes::text() const {
  constexpr std::array kNames{"relu", "gru", "lstm"};
  return fmt::format("{} {}", kNames.at(static_cast<size_t>(cell)), directions == 1 ? "one-way" : "two-way");
}

RecurrenceDimensions recurrence_dimensions(const Node& node) {
  const auto& [cell, directions] = node.as<RecurrenceAttributes>();
  const Tensor& first = node.inputs[0];
  const int64_t batch = node.inputs[1].dim(0);
  return {
      cell,         directions, first.dim(0) / (directions * batch), batch, node.inputs[kFirstWeight].dim(1),
      first.dtype()};
}

Tensors recurrence(Cell cell, const Tensors& projected, const Tensors& weights, Tensor lengths) {
  const int directions = static_cast<int>(projected.size());
  Tensors inputs = weights;
  inputs.insert(inputs.begin(), {concat(projected), lengths});
  return split_evenly(record(kRecurrence, inputs, RecurrenceAttributes{cell, directions}).output(),
                      directions);
}

}  // namespace tally
