#pragma once

#include "engine/ops/matmul.h"

// Gates are [rows, 4 * width] before their activations, in the order input, forget, candidate, output.
// The cell state is f32[rows, width]. Rows whose `active` (i32[rows]) is zero give zeros and pass no
// gradient, so a sequence padded at its front starts from a clean state.

namespace tally {

/// gates, previous cell, active -> hidden, cell
extern const Op kLstmCell;
/// gates, previous cell, active, d hidden, d cell -> d gates, d previous cell
extern const Op kLstmCellGrad;

/// A cell with the product that feeds it; both take that product's MatmulAttributes.
/// previous cell, active, the product's inputs -> hidden, cell, gates
extern const Op kLstmStep;
/// gates, previous cell, active, d cell, the inputs of the product that is d hidden -> as kLstmCellGrad
extern const Op kLstmStepGrad;

/// Where the product's inputs start in a kLstmStep or kLstmStepGrad node.
int first_product_input(const Node& step);
MatmulDimensions step_dimensions(const Node& step);

struct LstmState {
  Tensor hidden, cell;
};
LstmState lstm_cell(Tensor gates, Tensor previous_cell, Tensor active);

}  // namespace tally
