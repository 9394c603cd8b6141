#pragma once

#include "kernels/cpu/convolution/winograd_tiles.h"

namespace tally::cpu {

/// One correlation by Winograd's algorithm: at each point, the tiles' transformed sources times the
/// transformed filter. The smaller of the two is made whole, and shared. Each thread makes the other a block
/// at a time, so that blocks go from transform to product to transform without leaving the caches.
class WinogradCorrelation {
 public:
  WinogradCorrelation(WinogradTiles cut, const Epilogue& epilogue, int threads);

  int64_t workspace_words() const { return shared_words_ + threads_ * own_words_; }
  double flops() const { return cut_.flops(); }
  void run(const Operands& operands, const Team& team) const;

 private:
  /// A row for each tile, with a run for each point.
  struct Tiles {
    float* data;
    int64_t tile_stride, point_stride;

    Tiles from(int64_t tile) const { return {data + tile * tile_stride, tile_stride, point_stride}; }
  };
  /// For each point, the panels of some columns.
  struct Panels {
    float* data;
    int64_t point_stride;
  };

  void run_with_shared_filter(const Operands& operands, const Team& team) const;
  void run_with_shared_source(const Operands& operands, const Team& team) const;

  Tiles tiles_at(float* data, int64_t width) const;
  Panels panels_at(float* data, int64_t columns) const;
  void transform_source(const Operands& operands, Span tiles, const Tiles& to) const;
  void transform_filter(const Operands& operands, Span columns, const Panels& to) const;
  void multiply(const Tiles& left, int64_t tiles, const Panels& right, int64_t columns,
                const Tiles& sums) const;
  void write_outputs(const Operands& operands, const Tiles& sums, Span tiles, Span columns) const;

  WinogradTiles cut_;
  Epilogue epilogue_;
  Microkernel kernel_;
  WinogradTiles::Plane taps_to_points_, points_to_outputs_;
  int64_t threads_;
  bool shares_filter_;
  /// The most tiles, or columns, of a block.
  int64_t block_;
  int64_t shared_words_, own_words_;
};

}  // namespace tally::cpu
