#pragma once

#include "engine/graph/graph.h"

// An index outside the table reads zeros and writes nothing, so no input can make a kernel stray.

namespace tally {

/// table[count, width], i32[rows] -> [rows, width]
extern const Op kGatherRows;
/// values[rows, width], i32[rows], [f32[count, width]] -> that table, or zeros, plus each row at its index.
/// The result may take over the table's memory.
extern const Op kScatterRows;
/// x[rows, count], i32[rows] -> f32[rows]: one element of each row.
extern const Op kPickColumns;
/// f32[rows], i32[rows] -> [rows, count]: zeros but for one element of each row.
extern const Op kPlaceColumns;

struct IndexAttributes {
  /// The length of the indexed axis.
  int64_t count;
  /// Of the result.
  DType dtype;
  std::string text() const { return {}; }
};

Tensor gather_rows(Tensor table, Tensor indices, DType dtype);
Tensor scatter_rows(Tensor values, Tensor indices, int64_t count);
Tensor pick_columns(Tensor x, Tensor indices);
Tensor place_columns(Tensor values, Tensor indices, int64_t count, DType dtype);

}  // namespace tally
