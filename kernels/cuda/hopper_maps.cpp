#include "kernels/cuda/hopper_maps.h"

#include <algorithm>

#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/cuda/runtime/libraries.h"

namespace tally::cuda {
namespace {

/// The driver lists axes from the innermost out, and gives the strides of all but that one in bytes.
struct Axes {
  std::vector<cuuint64_t> extents, strides;

  explicit Axes(const Shape& shape) : extents(shape.rbegin(), shape.rend()) {
    cuuint64_t stride = size_of(DType::bf16);
    for (size_t axis = 0; axis + 1 < extents.size(); ++axis) strides.push_back(stride *= extents[axis]);
  }
};

void require_accepted(CUresult status, const Shape& shape) {
  require(status == CUDA_SUCCESS, "the driver refused a tensor map of {} (error {})",
          TensorType{DType::bf16, shape}, static_cast<int>(status));
}

/// The corners of the first window and of the last, counted from the image's first pixel and from its last.
std::array<int64_t, 4> corners_of(const WindowGrid& grid, Extent image) {
  const auto& [first, stride, count] = grid;
  return {first.width, first.height, first.width + (count.width - 1) * stride.width - (image.width - 1),
          first.height + (count.height - 1) * stride.height - (image.height - 1)};
}

}  // namespace

bool runs_hopper_code(const KernelContext& context) {
  return TALLY_HAS_SM90A && gpu_of(context).architecture == 90;
}

CUtensorMap map_boxes(void* address, const Shape& shape, int outer, int middle) {
  const Axes axes(shape);
  const std::array<cuuint32_t, 3> box{kBoxWidth, static_cast<cuuint32_t>(middle),
                                      static_cast<cuuint32_t>(outer)};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map{};
  require_accepted(
      TALLY_NVIDIA(driver, cuTensorMapEncodeTiled)(
          &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, box.size(), address, axes.extents.data(),
          axes.strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
          CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      shape);
  return map;
}

bool WindowGrid::fits(Extent image) const {
  constexpr int64_t kLongestStride = 8;
  return std::max(stride.height, stride.width) <= kLongestStride &&
         std::ranges::all_of(corners_of(*this, image),
                             [](int64_t corner) { return std::abs(corner) <= INT8_MAX; });
}

CUtensorMap map_windows(void* address, const Shape& images, const WindowGrid& grid, int windows) {
  const Axes axes(images);
  const std::array wide = corners_of(grid, {images[1], images[2]});
  const std::vector<int> corners(wide.begin(), wide.end());
  const std::array<cuuint32_t, 4> steps{1, static_cast<cuuint32_t>(grid.stride.width),
                                        static_cast<cuuint32_t>(grid.stride.height), 1};
  CUtensorMap map{};
  require_accepted(TALLY_NVIDIA(driver, cuTensorMapEncodeIm2col)(
                       &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, steps.size(), address, axes.extents.data(),
                       axes.strides.data(), corners.data(), &corners[2], kBoxWidth, windows, steps.data(),
                       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                       CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                   images);
  return map;
}

}  // namespace tally::cuda
