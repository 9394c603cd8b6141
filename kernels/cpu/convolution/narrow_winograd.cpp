// A narrow convolution whose filter is two strides a side is a 2x2 one on blocks of pixels, with a block's
// values as its channels. Winograd's algorithm then needs 16 products for 3x3 outputs in place of 36. The
// image is transformed a band of tiles at a time, whole rows at once, however few channels it has.
#include <algorithm>

#include "kernels/cpu/convolution/strips.h"
#include "kernels/cpu/convolution/winograd_tiles.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

// Along one axis.
constexpr int64_t kTaps = 2, kOutputs = 3, kPoints = 4;
constexpr int64_t kAllPoints = kPoints * kPoints;
/// Their tiles fill whole tiles of the product, and stay in the second-level cache.
constexpr int64_t kBandsAtOnce = 6;

class NarrowWinograd {
 public:
  NarrowWinograd(const Node& node, const KernelContext& context)
      : is_forward_(node.is(kConvolution)),
        size_(convolution_dimensions(node)),
        epilogue_(node.as<ConvolutionAttributes>().epilogue),
        operand_dtype_(node.inputs[0].dtype()),
        result_dtype_(node.types[0].dtype),
        team_(node, context),
        block_rows_(size_.window.stride.height),
        run_(size_.window.stride.width * size_.in),
        depth_(block_rows_ * run_),
        pitch_(size_.input.width * size_.in),
        tiles_(ceil_div(size_.output.width, kOutputs)),
        bands_(ceil_div(size_.output.height, kOutputs)),
        padded_pitch_((tiles_ * kOutputs + 1) * run_),
        x_point_(kBandsAtOnce * tiles_ * depth_),
        y_point_(kBandsAtOnce * tiles_ * size_.out),
        filter_point_(depth_ * size_.out),
        parts_(std::min<int64_t>(team_.size(), size_.batch * bands_)),
        x_rows_(even_rows(kBandsAtOnce * tiles_, depth_)),
        y_rows_(even_rows(std::max(kBandsAtOnce * tiles_, depth_), size_.out)),
        channels_(even_rows(depth_, 1)) {
    const auto reserve = [&](int64_t floats) {
      return std::exchange(floats_a_part_, floats_a_part_ + floats);
    };
    layout_ = {.staged_x = reserve(kPoints * block_rows_ * padded_pitch_),
               .half_x = reserve(kPoints * block_rows_ * padded_pitch_),
               .staged_y = reserve(kOutputs * tiles_ * kOutputs * size_.out),
               .half_y = reserve(kPoints * kOutputs * tiles_ * size_.out),
               .x = reserve(kAllPoints * x_point_),
               .y = reserve(kAllPoints * y_point_),
               .filter = reserve(kAllPoints * filter_point_),
               .taps = reserve(kTaps * kTaps * filter_point_),
               .stored = reserve(kTaps * kTaps * filter_point_)};
  }

  int64_t workspace_bytes() const { return parts_ * floats_a_part_ * int64_t{sizeof(float)}; }
  double flops() const {
    return 2.0 * static_cast<double>(size_.batch * bands_ * tiles_ * kAllPoints * filter_point_);
  }

  void operator()(const Operands& operands) const {
    team_.share(parts_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        run_part(operands, static_cast<float*>(operands.workspace) + part * floats_a_part_,
                 part_start(size_.batch * bands_, parts_, part),
                 part_start(size_.batch * bands_, parts_, part + 1));
      }
    });
    if (!is_forward_) finish_filter_gradient(operands);
  }

 private:
  void run_part(const Operands& operands, float* scratch, int64_t begin, int64_t end) const {
    // The ends of its rows lie past the image, and are never written.
    std::fill(scratch + layout_.half_x, scratch + layout_.staged_y, 0.0F);
    if (is_forward_) {
      transform_filter(operands, scratch);
    } else {
      std::fill_n(scratch + layout_.filter, kAllPoints * filter_point_, 0.0F);
    }
    for (int64_t first = begin; first < end; first += kBandsAtOnce) {
      const int64_t count = std::min(kBandsAtOnce, end - first);
      for (int64_t slot = 0; slot < count; ++slot) {
        transform_x(operands, scratch, first + slot, slot);
        if (!is_forward_) transform_dy(operands, scratch, first + slot, slot);
      }
      multiply(scratch, count * tiles_);
      for (int64_t slot = 0; is_forward_ && slot < count; ++slot)
        finish_y(operands, scratch, first + slot, slot);
    }
  }

  void multiply(float* scratch, int64_t tiles) const {
    for (int64_t point = 0; point < kAllPoints; ++point) {
      for (int64_t out = 0; out < size_.out; out += kStripWidth) {
        const float* x = scratch + layout_.x + point * x_point_;
        float* y = scratch + layout_.y + point * y_point_ + out;
        float* filter = scratch + layout_.filter + point * filter_point_ + out;
        if (is_forward_) {
          multiply_strip({x, RowTable(x_rows_).first(tiles), 1, 0, depth_, 1, filter, size_.out, y, y_rows_,
                          /*adds=*/false});
        } else {
          multiply_strip({x, channels_, 1, 0, tiles, depth_, y, size_.out, filter, y_rows_});
        }
      }
    }
  }

  /// A band's first pixel of y, and how many of its rows are real.
  std::pair<int64_t, int64_t> outputs_of(int64_t band) const {
    const int64_t row = band % bands_ * kOutputs;
    return {(band / bands_ * size_.output.height + row) * size_.output.width,
            std::min(kOutputs, size_.output.height - row)};
  }

  void transform_x(const Operands& operands, float* scratch, int64_t band, int64_t slot) const {
    const int64_t rows = (outputs_of(band).second + 1) * block_rows_;
    const int64_t width = (size_.output.width + 1) * run_;
    MatrixView x = MatrixView{operands.inputs[0], operand_dtype_, pitch_}.at(
        band / bands_ * size_.input.height + band % bands_ * kOutputs * block_rows_, 0);
    if (x.dtype != DType::f32 || rows < kPoints * block_rows_) {
      const MatrixView staged{scratch + layout_.staged_x, DType::f32, padded_pitch_};
      convert_rows(x, staged, rows, width);
      convert_rows({}, staged.at(rows, 0), kPoints * block_rows_ - rows, width);
      x = staged;
    }
    float* half = scratch + layout_.half_x;
    from_source_({static_cast<float*>(x.data), x.stride, block_rows_ * x.stride},
                 {half, padded_pitch_, block_rows_ * padded_pitch_}, block_rows_, width);
    for (int64_t down = 0; down < kPoints; ++down) {
      float* points = scratch + layout_.x + down * kPoints * x_point_ + slot * tiles_ * depth_;
      for (int64_t row = 0; row < block_rows_; ++row, half += padded_pitch_)
        from_source_({half, kOutputs * run_, run_}, {points + row * run_, depth_, x_point_}, tiles_, run_);
    }
  }

  // A band of y between its pixels and its points. Half way it is [row][point across][tile][out].
  MatrixView staged_y(float* scratch) const {
    return {scratch + layout_.staged_y, DType::f32, tiles_ * kOutputs * size_.out};
  }
  Grid tiles_of_row(float* scratch, int64_t row) const {
    return {static_cast<float*>(staged_y(scratch).at(row, 0).data), kOutputs * size_.out, size_.out};
  }
  Grid half_across(float* scratch, int64_t row) const {
    return {scratch + layout_.half_y + row * kPoints * tiles_ * size_.out, size_.out, tiles_ * size_.out};
  }
  Grid half_down(float* scratch) const {
    return {scratch + layout_.half_y, tiles_ * size_.out, kPoints * tiles_ * size_.out};
  }
  Grid points_down(float* scratch, int64_t slot) const {
    return {scratch + layout_.y + slot * tiles_ * size_.out, y_point_, kPoints * y_point_};
  }

  void transform_dy(const Operands& operands, float* scratch, int64_t band, int64_t slot) const {
    const auto [pixel, rows] = outputs_of(band);
    const int64_t width = size_.output.width * size_.out;
    std::fill(scratch + layout_.staged_y, scratch + layout_.half_y, 0.0F);
    convert_rows(MatrixView{operands.inputs[1], operand_dtype_, width}.at(0, pixel * size_.out),
                 staged_y(scratch), rows, width);
    for (int64_t row = 0; row < kOutputs; ++row)
      from_outputs_(tiles_of_row(scratch, row), half_across(scratch, row), tiles_, size_.out);
    from_outputs_(half_down(scratch), points_down(scratch, slot), kPoints, tiles_ * size_.out);
  }

  void finish_y(const Operands& operands, float* scratch, int64_t band, int64_t slot) const {
    const auto [pixel, rows] = outputs_of(band);
    const Outlet outlet(epilogue_, operands, result_dtype_, size_.out);
    to_outputs_(points_down(scratch, slot), half_down(scratch), kPoints, tiles_ * size_.out);
    for (int64_t row = 0; row < rows; ++row) {
      const Grid pixels = tiles_of_row(scratch, row);
      to_outputs_(half_across(scratch, row), pixels, tiles_, size_.out);
      outlet.finish({pixels.data, DType::f32, size_.out},
                    {pixel + row * size_.output.width, size_.output.width}, 1, {0, size_.out});
    }
  }

  /// Calls `visit(stored, tap)` with each element of the filter as it is stored, and as [2][2][depth][out].
  template <class Visit>
  void pair_taps(float* scratch, const Visit& visit) const {
    float* stored = scratch + layout_.stored;
    for (int64_t out = 0; out < size_.out; ++out) {
      for (int64_t row = 0; row < kTaps * block_rows_; ++row) {
        for (int64_t across = 0; across < kTaps; ++across) {
          float* taps = scratch + layout_.taps + (row / block_rows_ * kTaps + across) * filter_point_ +
                        row % block_rows_ * run_ * size_.out + out;
          for (int64_t at = 0; at < run_; ++at) visit(*stored++, taps[at * size_.out]);
        }
      }
    }
  }
  Grid filter_grid(float* first, int64_t side) const { return {first, side * filter_point_, filter_point_}; }

  void transform_filter(const Operands& operands, float* scratch) const {
    convert_rows({operands.inputs[1], operand_dtype_}, {scratch + layout_.stored}, 1,
                 kTaps * kTaps * filter_point_);
    pair_taps(scratch, [](float stored, float& tap) { tap = stored; });
    const Transform one_axis = evaluation(kPoints, kTaps);
    const WinogradTiles::Plane plane{one_axis, one_axis, {kTaps, kTaps}, {kPoints, kPoints}};
    plane(filter_grid(scratch + layout_.taps, kTaps), filter_grid(scratch + layout_.filter, kPoints),
          filter_point_);
  }

  void finish_filter_gradient(const Operands& operands) const {
    auto* scratch = static_cast<float*>(operands.workspace);
    float* total = scratch + layout_.filter;
    for (int64_t part = 1; part < parts_; ++part) {
      std::transform(total, total + kAllPoints * filter_point_, total + part * floats_a_part_, total,
                     std::plus());
    }
    const Transform one_axis = combination(kPoints, kTaps);
    const WinogradTiles::Plane plane{one_axis, one_axis, {kPoints, kPoints}, {kTaps, kTaps}};
    plane(filter_grid(total, kPoints), filter_grid(scratch + layout_.taps, kTaps), filter_point_);
    pair_taps(scratch, [](float& stored, float tap) { stored = tap; });
    convert_rows({scratch + layout_.stored}, {operands.outputs[0], result_dtype_}, 1,
                 kTaps * kTaps * filter_point_);
  }

  bool is_forward_;
  ConvolutionDimensions size_;
  Epilogue epilogue_;
  DType operand_dtype_, result_dtype_;
  Team team_;
  /// A block's rows, the elements in one of them and in all, and those in a row of x.
  int64_t block_rows_, run_, depth_, pitch_;
  /// Tiles in a band, bands in an image, and the elements in a row of x that covers whole tiles.
  int64_t tiles_, bands_, padded_pitch_;
  /// Floats from one point to the next.
  int64_t x_point_, y_point_, filter_point_;
  int64_t parts_;
  std::vector<int64_t> x_rows_, y_rows_, channels_;
  Transform from_source_ = source_transform(kPoints);
  Transform from_outputs_ = evaluation(kPoints, kOutputs), to_outputs_ = combination(kPoints, kOutputs);
  /// Offsets into a thread's scratch memory.
  struct {
    int64_t staged_x, half_x, staged_y, half_y, x, y, filter, taps, stored;
  } layout_{};
  int64_t floats_a_part_ = 0;
};

bool has_blocks(const Node& node, const KernelContext& context) {
  const ConvolutionDimensions size = convolution_dimensions(node);
  const Extent& stride = size.window.stride;
  return is_narrow(node, context) &&
         size.window.size == Extent{kTaps * stride.height, kTaps * stride.width} &&
         stride.width * size.in % kStripWidth == 0;
}

RegisterVariant register_for(const Op& op) {
  return RegisterVariant({
      .op = &op,
      .backend = "cpu",
      .name = "narrow_winograd",
      .rank = 4,
      .supports = has_blocks,
      .workspace =
          [](const Node& node, const KernelContext& context) {
            return NarrowWinograd(node, context).workspace_bytes();
          },
      .flops = [](const Node& node,
                  const KernelContext& context) { return NarrowWinograd(node, context).flops(); },
      .prepare = [](const Node& node, const KernelContext& context) -> Launch {
        return NarrowWinograd(node, context);
      },
  });
}

[[maybe_unused]] const std::array kVariants{register_for(kConvolution), register_for(kConvolutionFilterGrad)};

}  // namespace
}  // namespace tally::cpu
