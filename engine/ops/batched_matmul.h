#pragma once

#include "engine/ops/matmul.h"

namespace tally {

/// A matrix product for each sample of a batch, accumulated in fp32. Operands and result are
/// [rows, batch, columns], as time-major sequences are, so attention between two of them moves no data.
extern const Op kBatchedMatmul;

struct BatchedMatmulAttributes {
  Transposed transposed;
  std::string text() const;
};

struct BatchedMatmulDimensions {
  int64_t batch, rows, columns, depth;
};
BatchedMatmulDimensions batched_matmul_dimensions(const Node& node);

Tensor batched_matmul(Tensor a, Tensor b, Transposed transposed = {});

}  // namespace tally
