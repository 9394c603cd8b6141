#pragma once

#include "kernels/cpu/matmul/matrix.h"

namespace tally::cpu {

/// Which neighbours in the source share a word, if any.
enum class Pairing : uint8_t { none, along_rows, across_rows };

/// Turns a block of a matrix into words, and lays them out as [panel, row, width].
struct PackJob {
  MatrixView source;
  int64_t source_rows, source_columns;
  Pairing pairing;
  /// Each value is rounded to this first.
  DType rounding;
  /// Whether the source's rows become columns.
  bool transpose;

  Word* panels;
  /// A whole number of vectors.
  int64_t width;
  /// The extent to write, with zeros where the source has ended. The columns are a whole number of vectors;
  /// a transposing job writes rows up to the next multiple of kDepthMultiple.
  int64_t rows, columns;
  /// Words from one panel to the next.
  int64_t panel_stride;
};

void pack(const PackJob& job);

/// A job for `depth` by `columns` of a right-hand matrix, whose corner is `b`.
PackJob right_hand_job(MatrixView b, bool transposed, int64_t depth, int64_t columns, int64_t group,
                       int64_t width, Word* panels);

}  // namespace tally::cpu
