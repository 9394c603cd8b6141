#pragma once

#include "engine/runtime/device.h"
#include "kernels/cpu/convolution/correlation.h"

// The vector loops that move pixels into and out of a convolution's products.

namespace tally::cpu {

/// Writes the stretch `depth` of each position's patch as a row of `to`, and zeros from there to
/// `row_length`, a multiple of 16.
void gather_patches(const Correlation& correlation, const void* source, Span positions, Span depth,
                    const MatrixView& to, int64_t row_length);

/// Rows of `columns` values, of which one side is f32. Without data in `from`, zeros.
void convert_rows(const MatrixView& from, const MatrixView& to, int64_t rows, int64_t columns);

/// Takes f32 sums through a node's epilogue into its result.
struct Outlet {
  Outlet(const Epilogue& epilogue, const Operands& operands, DType dtype, int64_t channels);

  /// Row i of `sums` belongs to pixel `pixels.start + i * step`. Sums without data are zeros.
  void finish(const MatrixView& sums, Span pixels, int64_t step, Span columns) const;
  /// Starts fetching what `finish` will touch.
  void expect(Span pixels, int64_t step, Span columns) const;

  /// A pixel a row. The last two may have no data.
  MatrixView result, addend, gate;
  const float* bias;
  bool relu;
};

}  // namespace tally::cpu
