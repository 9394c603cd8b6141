#pragma once

#include "kernels/cpu/convolution/pixels.h"
#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {

/// One correlation as a product of patches and taps. Patches are gathered a strip at a time into the
/// first-level cache, so their matrix never exists.
class DirectCorrelation {
 public:
  DirectCorrelation(const Correlation& shape, const Epilogue& epilogue, int threads);

  int64_t workspace_words() const { return tiling_.workspace_words(); }
  double flops() const;
  void run(const Operands& operands, const Team& team) const;

 private:
  Correlation shape_;
  Epilogue epilogue_;
  Tiling tiling_;
};

/// An image's patches as the rows of a product's left side, or as the depth of its right.
class Patches final : public Factor {
 public:
  /// On the right, depth 0 is position `first_position`.
  Patches(Side side, const Correlation& shape, void* source, const Microkernel& kernel,
          int64_t first_position = 0)
      : side_(side), shape_(shape), source_(source), kernel_(kernel), first_position_(first_position) {}

  Words words(const Tiling::Slice& slice, Span lines, Word* buffer) const override;
  Upcoming source(const Tiling::Slice& slice, Span lines) const override;

 private:
  MatrixFactor as_matrix() const;

  Side side_;
  const Correlation& shape_;
  void* source_;
  Microkernel kernel_;
  int64_t first_position_;
};

}  // namespace tally::cpu
