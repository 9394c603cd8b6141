// Where RoIAlign's bins lie. Included as formulas.inc is, after engine/ops/roi_align.h.
// Bilinear sampling is separable, so a bin's weight on a cell is the product of one weight an axis.

/// The sizes of a node of either op.
struct RoiSizes {
  int64_t images, boxes_an_image, channels;
  int height, width, side;
  RoiGrid grid;

  explicit RoiSizes(const Node& node)
      : images(node.inputs[1].dim(0)),
        boxes_an_image(node.inputs[1].dim(1)),
        channels(node.inputs[0].dim(3)),
        height(static_cast<int>(node.as<RoiAlignAttributes>().cells.height)),
        width(static_cast<int>(node.as<RoiAlignAttributes>().cells.width)),
        side(node.as<RoiAlignAttributes>().grid.side()),
        grid(node.as<RoiAlignAttributes>().grid) {}
};

/// A box along one axis, in cells. In fp32 a far cell's position would lose six bits of its fraction.
struct RoiAxis {
  double first_sample, between_samples;
  int step, length;
};

TALLY_FORMULA RoiAxis roi_axis(float from, float to, const RoiGrid& grid, int length) {
  const double between = (static_cast<double>(to) - from) / (2 * grid.bins * grid.cell_pixels);
  return {static_cast<double>(from) / grid.cell_pixels - 0.5 + between / 2, between, grid.step, length};
}
TALLY_FORMULA RoiAxis roi_rows(const float* box, const RoiSizes& sizes) {
  return roi_axis(box[1], box[3], sizes.grid, sizes.height);
}
TALLY_FORMULA RoiAxis roi_columns(const float* box, const RoiSizes& sizes) {
  return roi_axis(box[0], box[2], sizes.grid, sizes.width);
}

inline constexpr int kRoiTaps = 4;

/// The cells that a bin reads along one axis. A tap of weight zero is to be skipped.
struct RoiTaps {
  int cells[kRoiTaps];
  float weights[kRoiTaps];
};

TALLY_FORMULA RoiTaps roi_taps(const RoiAxis& axis, int bin) {
  RoiTaps taps{};
  for (int sample = 0; sample < 2; ++sample) {
    const double position = axis.first_sample + (2 * bin * axis.step + sample) * axis.between_samples;
    if (!(position >= -1 && position <= axis.length)) continue;
    const int cell = static_cast<int>(position);
    const bool on_edge = position < 0 || cell >= axis.length - 1;
    const float fraction = on_edge ? 0 : static_cast<float>(position - cell);
    const int low = 2 * sample;
    taps.cells[low] = cell < axis.length ? cell : axis.length - 1;
    taps.cells[low + 1] = on_edge ? taps.cells[low] : cell + 1;
    taps.weights[low] = (1 - fraction) / 2;
    taps.weights[low + 1] = fraction / 2;
  }
  // In most boxes the two samples share cells, so that a bin reads 4 to 9 of them and not 16.
  for (int later = 2; later < kRoiTaps; ++later) {
    for (int earlier = 0; earlier < 2; ++earlier) {
      if (taps.cells[earlier] != taps.cells[later]) continue;
      taps.weights[earlier] += taps.weights[later];
      taps.weights[later] = 0;
    }
  }
  return taps;
}

TALLY_FORMULA float roi_weight_on(const RoiTaps& taps, int cell) {
  float weight = 0;
  for (int tap = 0; tap < kRoiTaps; ++tap) weight += taps.cells[tap] == cell ? taps.weights[tap] : 0;
  return weight;
}
