// Hopper's step product with its three endings: a plain store, the LSTM cell, and the cell's gradient.

#include "engine/ops/recurrent.h"
#include "kernels/cuda/lstm.cuh"
#include "kernels/cuda/step_product.cuh"

namespace tally::cuda::step_product {
namespace {

using Sums = Pack<float, kLanes>;

struct Store {
  static constexpr int kFirstInput = 0;
  static constexpr int kGroups = 1;
  using Fetched = Pack<Bf16, kLanes>;

  int columns;
  AddendView addend;
  Bf16* result;

  static Store from(const MatmulDimensions& size, const Operands& operands) {
    return {static_cast<int>(size.columns), {size, operands}, operands.output<Bf16>()};
  }
  __device__ Fetched fetch(int row, int column) const { return addend.fetch(row, column); }
  __device__ void finish(int row, int column, const Fetched& fetched, const Sums (&sums)[kGroups]) const {
    store(result + static_cast<Index>(row) * columns + column, sums[0] + fetched);
  }
};

struct Cell {
  static constexpr int kFirstInput = 2;
  static constexpr int kGroups = kGates;
  struct Fetched {
    CellForward<Bf16, kLanes>::Fetched cell;
    GatePacks<Bf16, kLanes> addend;
  };

  int columns;
  AddendView addend;
  CellForward<Bf16, kLanes> cell;
  Bf16* gates;

  static Cell from(const MatmulDimensions& size, const Operands& operands) {
    return {static_cast<int>(size.columns / kGates),
            {size, operands},
            {operands.input<float>(0), operands.input<int>(1), operands.output<Bf16>(0),
             operands.output<float>(1)},
            operands.output<Bf16>(2)};
  }
  __device__ Fetched fetch(int row, int unit) const {
    Fetched fetched{cell.fetch({row, unit, columns})};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      fetched.addend.at[gate] = addend.fetch(row, gate * columns + unit);
    return fetched;
  }
  // The cell sees the gates as they are stored, since its gradient will.
  __device__ void finish(int row, int unit, const Fetched& fetched, const Sums (&sums)[kGroups]) const {
    const CellPosition position{row, unit, columns};
    GatePacks<Bf16, kLanes> rounded;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      rounded.at[gate] = store(gates + position.in_gates(gate), sums[gate] + fetched.addend.at[gate]);
    }
    cell.finish(position, fetched.cell, rounded);
  }
};

struct CellGradient {
  static constexpr int kFirstInput = 4;
  static constexpr int kGroups = 1;
  struct Fetched {
    CellBackward<Bf16, kLanes>::Fetched cell;
    Pack<Bf16, kLanes> addend;
  };

  int columns;
  AddendView addend;
  CellBackward<Bf16, kLanes> cell;

  static CellGradient from(const MatmulDimensions& size, const Operands& operands) {
    return {static_cast<int>(size.columns), {size, operands}, CellBackward<Bf16, kLanes>::from(operands, 3)};
  }
  __device__ Fetched fetch(int row, int unit) const {
    return {cell.fetch({row, unit, columns}), addend.fetch(row, unit)};
  }
  __device__ void finish(int row, int unit, const Fetched& fetched, const Sums (&sums)[kGroups]) const {
    cell.finish({row, unit, columns}, fetched.cell, sums[0] + fetched.addend);
  }
};

template <class Epilogue>
Variant variant_for(const Op& op) {
  // Only the rows of a transposed b can be gathered from several groups.
  static constexpr bool kNeedsTransposed = Epilogue::kGroups > 1;
  return {
      .op = &op,
      .backend = "cuda",
      .name = "hopper_step",
      .rank = 1,
      .supports =
          [](const Node& node, const KernelContext& context) {
            return Schedule::supports(node, Epilogue::kFirstInput, context) &&
                   (!kNeedsTransposed || node.as<MatmulAttributes>().transpose_b);
          },
      .configurations =
          [](const Node& node, const KernelContext& context) {
            return static_cast<int>(Schedule::split_choices(node, Epilogue::kFirstInput, context).size());
          },
      .prepare =
          [](const Node& node, const KernelContext& context) {
            return node.as<MatmulAttributes>().transpose_b
                       ? prepare<true, Epilogue>(node, context)
                       : prepare<kNeedsTransposed, Epilogue>(node, context);
          },
  };
}

const RegisterVariant kProduct(variant_for<Store>(kMatmul));
const RegisterVariant kStep(variant_for<Cell>(kLstmStep));
const RegisterVariant kStepGrad(variant_for<CellGradient>(kLstmStepGrad));

}  // namespace
}  // namespace tally::cuda::step_product
