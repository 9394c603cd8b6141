#include "kernels/cpu/convolution/strips.h"

#include "kernels/cpu/matmul/onednn.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

void strip_product(const StripProduct& given) {
  // Twelve sums fill the narrowest set of registers.
  constexpr int64_t kVectors = kStripWidth / kLanes, kRows = std::max<int64_t>(12 / kVectors, 1);
  const StripProduct product = given;
  const int64_t rows = std::ssize(product.left_rows);
  for (int64_t first = 0; first < rows; first += kRows) {
    Floats sums[kRows][kVectors];
    const float* left[kRows];
    HWY_UNROLL(12)
    for (int64_t row = 0; row < kRows; ++row) {
      left[row] = product.left + product.left_rows[std::min(first + row, rows - 1)];
      HWY_UNROLL(4)
      for (int64_t part = 0; part < kVectors; ++part) sums[row][part] = Floats(0.0F);
    }

    const float* right = product.right;
    for (int64_t run = 0; run < product.runs; ++run) {
      const int64_t end = run * product.run_stride + product.length * product.step;
      for (int64_t at = run * product.run_stride; at != end;
           at += product.step, right += product.right_stride) {
        HWY_UNROLL(12)
        for (int64_t row = 0; row < kRows; ++row) {
          const Floats value(left[row][at]);
          HWY_UNROLL(4)
          for (int64_t part = 0; part < kVectors; ++part) {
            sums[row][part] = multiply_add(value, load(right + part * kLanes), sums[row][part]);
          }
        }
      }
    }

    HWY_UNROLL(12)
    for (int64_t row = 0; row < kRows; ++row) {
      if (first + row >= rows) continue;
      float* to = product.sums + product.sum_rows[first + row];
      HWY_UNROLL(4)
      for (int64_t part = 0; part < kVectors; ++part)
        store(product.adds ? load(to + part * kLanes) + sums[row][part] : sums[row][part],
              to + part * kLanes);
    }
  }
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(strip_product);

}  // namespace

void multiply_strip(const StripProduct& product) { HWY_DYNAMIC_DISPATCH(strip_product)(product); }

std::vector<int64_t> even_rows(int64_t count, int64_t stride) {
  std::vector<int64_t> rows(count);
  for (int64_t row = 0; row < count; ++row) rows[row] = row * stride;
  return rows;
}

bool is_narrow(const Node& node, const KernelContext&) {
  constexpr int64_t kMostChannels = 32, kMostDepth = 512, kMostImageElements = 1 << 15;
  const ConvolutionDimensions size = convolution_dimensions(node);
  return size.window.padding == Extent{0, 0} && size.out % kStripWidth == 0 && size.out <= kMostChannels &&
         size.window.size.width * size.in % kStripWidth == 0 &&
         size.window.size.area() * size.in <= kMostDepth &&
         size.input.area() * size.in <= kMostImageElements &&
         (node.inputs[0].dtype() == DType::f32 || !has_amx());
}

}  // namespace tally::cpu
#endif
