// Unpadded convolutions of small images to few channels, where gathering a patch would cost as much as the
// few products that use it. So the products read the image where it lies, one image at a time and in f32.
#include <algorithm>

#include "kernels/cpu/convolution/pixels.h"
#include "kernels/cpu/convolution/strips.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

class Narrow {
 public:
  Narrow(const Node& node, const KernelContext& context)
      : op_(node.op),
        size_(convolution_dimensions(node)),
        epilogue_(node.as<ConvolutionAttributes>().epilogue),
        operand_dtype_(node.inputs[0].dtype()),
        result_dtype_(node.types[0].dtype),
        team_(node, context),
        parts_(std::min<int64_t>(team_.size(), size_.batch)),
        pitch_(size_.input.width * size_.in),
        run_(size_.window.size.width * size_.in),
        depth_(size_.window.size.height * run_),
        x_count_(size_.input.height * pitch_),
        y_count_(size_.output.area() * size_.out) {
    const Extent& stride = size_.window.stride;
    for (int64_t pixel = 0; pixel < size_.output.area(); ++pixel) {
      patches_.push_back(pixel / size_.output.width * stride.height * pitch_ +
                         pixel % size_.output.width * stride.width * size_.in);
    }
    for (int64_t tap = 0; tap < depth_; ++tap) taps_.push_back(tap / run_ * pitch_ + tap % run_);
    dense_ = even_rows(std::max(size_.output.area(), depth_), size_.out);
  }

  int64_t workspace_bytes() const { return parts_ * floats_a_part() * int64_t{sizeof(float)}; }

  void operator()(const Operands& operands) const {
    team_.share(parts_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const Scratch scratch = scratch_of(operands, part);
        if (op_ == &kConvolutionFilterGrad) {
          std::fill_n(scratch.arranged, depth_ * size_.out, 0.0F);
        } else {
          arrange_filter(operands, scratch);
        }
        const int64_t last = part_start(size_.batch, parts_, part + 1);
        for (int64_t image = part_start(size_.batch, parts_, part); image < last; ++image) {
          if (op_ == &kConvolution) forward(operands, scratch, image);
          if (op_ == &kConvolutionInputGrad) input_gradient(operands, scratch, image);
          if (op_ == &kConvolutionFilterGrad) filter_gradient(operands, scratch, image);
        }
      }
    });
    if (op_ == &kConvolutionFilterGrad) gather_filter_gradient(operands);
  }

 private:
  /// One thread's: an image on each side, and the filter as it is stored and as the products want it.
  struct Scratch {
    float *x, *y, *filter, *arranged;
  };

  int64_t floats_a_part() const {
    return round_up(x_count_, kStripWidth) + y_count_ + 2 * depth_ * size_.out;
  }

  Scratch scratch_of(const Operands& operands, int64_t part) const {
    float* x = static_cast<float*>(operands.workspace) + part * floats_a_part();
    float* y = x + round_up(x_count_, kStripWidth);
    return {x, y, y + y_count_, y + y_count_ + depth_ * size_.out};
  }

  /// Stretch `index` of an operand, in `spare` unless it is f32 already.
  const float* widened(void* operand, int64_t index, int64_t count, float* spare) const {
    const MatrixView stretch = MatrixView{operand, operand_dtype_, count}.at(index, 0);
    if (operand_dtype_ == DType::f32) return static_cast<const float*>(stretch.data);
    convert_rows(stretch, {spare}, 1, count);
    return spare;
  }

  /// As strips: [out / 16][depth][16] going forward, and [depth / 16][out][16] going back.
  void arrange_filter(const Operands& operands, const Scratch& scratch) const {
    const float* filter = widened(operands.inputs[1], 0, depth_ * size_.out, scratch.filter);
    const auto [across, down] =
        op_ == &kConvolution ? std::pair(size_.out, depth_) : std::pair(depth_, size_.out);
    const auto [across_step, down_step] =
        op_ == &kConvolution ? std::pair(depth_, int64_t{1}) : std::pair(int64_t{1}, depth_);
    float* to = scratch.arranged;
    for (int64_t strip = 0; strip < across; strip += kStripWidth) {
      for (int64_t row = 0; row < down; ++row) {
        for (int64_t lane = strip; lane < strip + kStripWidth; ++lane)
          *to++ = filter[lane * across_step + row * down_step];
      }
    }
  }

  void finish(const Operands& operands, float* sums, int64_t image, int64_t pixels, int64_t channels) const {
    Outlet(epilogue_, operands, result_dtype_, channels)
        .finish({sums, DType::f32, channels}, {image * pixels, pixels}, 1, {0, channels});
  }

  void forward(const Operands& operands, const Scratch& scratch, int64_t image) const {
    const float* x = widened(operands.inputs[0], image, x_count_, scratch.x);
    for (int64_t out = 0; out < size_.out; out += kStripWidth) {
      multiply_strip({x, patches_, size_.window.size.height, pitch_, run_, 1, scratch.arranged + out * depth_,
                      kStripWidth, scratch.y + out, dense_, /*adds=*/false});
    }
    finish(operands, scratch.y, image, size_.output.area(), size_.out);
  }

  /// Each pixel of dy adds to its own patch, so no product is spent on the zeros that a stride would insert.
  void input_gradient(const Operands& operands, const Scratch& scratch, int64_t image) const {
    const float* dy = widened(operands.inputs[0], image, y_count_, scratch.y);
    std::fill_n(scratch.x, x_count_, 0.0F);
    for (int64_t tap = 0; tap < depth_; tap += kStripWidth) {
      multiply_strip({dy, RowTable(dense_).first(patches_.size()), 1, 0, size_.out, 1,
                      scratch.arranged + tap * size_.out, kStripWidth, scratch.x + taps_[tap], patches_});
    }
    finish(operands, scratch.x, image, size_.input.area(), size_.in);
  }

  /// Adds to [depth][out], a few rows of pixels at a time, which stay in the first-level cache.
  void filter_gradient(const Operands& operands, const Scratch& scratch, int64_t image) const {
    constexpr int64_t kPixelsAtOnce = 96;
    const float* x = widened(operands.inputs[0], image, x_count_, scratch.x);
    const float* dy = widened(operands.inputs[1], image, y_count_, scratch.y);
    const auto [height, width] = size_.output;
    const Extent& stride = size_.window.stride;
    const int64_t band = ceil_div(kPixelsAtOnce, width);
    for (int64_t row = 0; row < height; row += band) {
      for (int64_t out = 0; out < size_.out; out += kStripWidth) {
        multiply_strip({x + patches_[row * width], taps_, std::min(band, height - row),
                        stride.height * pitch_, width, stride.width * size_.in,
                        dy + row * width * size_.out + out, size_.out, scratch.arranged + out, dense_});
      }
    }
  }

  void gather_filter_gradient(const Operands& operands) const {
    const int64_t count = depth_ * size_.out;
    float* total = scratch_of(operands, 0).filter;
    std::fill_n(total, count, 0.0F);
    for (int64_t part = 0; part < parts_; ++part) {
      const float* sums = scratch_of(operands, part).arranged;
      for (int64_t tap = 0; tap < depth_; ++tap) {
        for (int64_t out = 0; out < size_.out; ++out) total[out * depth_ + tap] += *sums++;
      }
    }
    convert_rows({total}, {operands.outputs[0], result_dtype_}, 1, count);
  }

  const Op* op_;
  ConvolutionDimensions size_;
  Epilogue epilogue_;
  DType operand_dtype_, result_dtype_;
  Team team_;
  int64_t parts_;
  /// Elements in a row of x, in a row of a patch, in a patch, and in one image of x and of y.
  int64_t pitch_, run_, depth_, x_count_, y_count_;
  /// Offsets of each patch in an image, of each tap in a patch, and of rows of `out` channels.
  std::vector<int64_t> patches_, taps_, dense_;
};

RegisterVariant register_for(const Op& op) {
  return RegisterVariant({
      .op = &op,
      .backend = "cpu",
      .name = "narrow",
      .rank = 3,
      .supports = is_narrow,
      .workspace = [](const Node& node,
                      const KernelContext& context) { return Narrow(node, context).workspace_bytes(); },
      .prepare = [](const Node& node, const KernelContext& context) -> Launch {
        return Narrow(node, context);
      },
  });
}

[[maybe_unused]] const std::array kVariants{register_for(kConvolution), register_for(kConvolutionInputGrad),
                                            register_for(kConvolutionFilterGrad)};

}  // namespace
}  // namespace tally::cpu
