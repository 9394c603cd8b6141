#include "kernels/cpu/convolution/pixels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convolution/pixels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

/// Runs are short and seldom whole vectors, so the last vector overlaps the one before.
template <class From, class To>
HWY_INLINE void copy_run(const From* from, To* to, int64_t count) {
  if (count < kLanes) {
    if (count > 0) store_ragged(load_ragged(from, count), to, count);
    return;
  }
  for (int64_t at = 0; at < count - kLanes; at += kLanes) store(load(from + at), to + at);
  store(load(from + count - kLanes), to + count - kLanes);
}

template <class To>
HWY_INLINE void clear_run(To* to, int64_t count) {
  if (count > 0) std::memset(static_cast<void*>(to), 0, count * sizeof(To));
}

template <class From, class To>
void gather_as(const Correlation& shape, const From* source, Span positions, Span depth,
               const MatrixView& rows, int64_t row_length) {
  const int64_t channels = shape.source_channels;
  // Within one row of the window, a patch is one run of the source.
  const int64_t run = shape.across.taps * channels;
  const int64_t source_row = shape.across.source.size * channels;
  const int64_t first_tap = depth.start / run;
  Correlation::Position at = shape.position(positions.start);
  for (int64_t index = 0; index < positions.count; ++index) {
    const int64_t left = shape.across.source.at(at.across) * channels;
    int64_t row = shape.down.source.at(at.down) + first_tap;
    int64_t offset = shape.source_pixel(at.image, row, 0) * channels + left;
    To* to = static_cast<To*>(rows.data) + index * rows.stride;
    for (int64_t begin = depth.start - first_tap * run, remaining = depth.count; remaining > 0;
         begin = 0, ++row, offset += source_row) {
      const int64_t end = std::min(run, begin + remaining);
      const bool is_inside = row >= 0 && row < shape.down.source.size;
      const int64_t real_begin = is_inside ? std::clamp(-left, begin, end) : end;
      const int64_t real_end = std::clamp(source_row - left, real_begin, end);
      clear_run(to, real_begin - begin);
      copy_run(source + offset + real_begin, to + (real_begin - begin), real_end - real_begin);
      clear_run(to + (real_end - begin), end - real_end);
      to += end - begin;
      remaining -= end - begin;
    }
    clear_run(to, row_length - depth.count);
    if (++at.across < shape.across.positions) continue;
    at.across = 0;
    if (++at.down == shape.down.positions) at = {at.image + 1, 0, 0};
  }
}

void gather(const Correlation& shape, const void* source, Span positions, Span depth, const MatrixView& to,
            int64_t row_length) {
  const auto* narrow = static_cast<const Bfloat16*>(source);
  if (to.dtype == DType::bf16)
    return gather_as<Bfloat16, Bfloat16>(shape, narrow, positions, depth, to, row_length);
  if (shape.dtype == DType::bf16)
    return gather_as<Bfloat16, float>(shape, narrow, positions, depth, to, row_length);
  gather_as<float, float>(shape, static_cast<const float*>(source), positions, depth, to, row_length);
}

void copy_rows(const MatrixView& from, const MatrixView& to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const void* source = from.at(row, 0).data;
    void* target = to.at(row, 0).data;
    if (source == nullptr) {
      std::memset(target, 0, columns * size_of(to.dtype));
    } else if (from.dtype == DType::bf16) {
      copy_run(static_cast<const Bfloat16*>(source), static_cast<float*>(target), columns);
    } else if (to.dtype == DType::bf16) {
      copy_run(static_cast<const float*>(source), static_cast<Bfloat16*>(target), columns);
    } else {
      copy_run(static_cast<const float*>(source), static_cast<float*>(target), columns);
    }
  }
}

template <class Element>
void finish_as(const Outlet& outlet, const MatrixView& sums, Span pixels, int64_t step, Span columns) {
  const Floats zero(0.0F);
  const float* bias = outlet.bias != nullptr ? outlet.bias + columns.start : nullptr;
  const bool relu = outlet.relu;
  for (int64_t index = 0; index < pixels.count; ++index) {
    const auto row_of = [&](const MatrixView& matrix) {
      return static_cast<Element*>(matrix.at(pixels.start + index * step, columns.start).data);
    };
    const auto* from = static_cast<const float*>(sums.at(index, 0).data);
    const Element* addend = row_of(outlet.addend);
    const Element* gate = row_of(outlet.gate);
    Element* to = row_of(outlet.result);
    for_each_vector(columns.count, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      Floats value = from != nullptr ? load(from + at, lanes) : zero;
      if (bias != nullptr) value = value + load(bias + at, lanes);
      if (addend != nullptr) value = value + load(addend + at, lanes);
      if (gate != nullptr) value = choose(load(gate + at, lanes) == zero, zero, value);
      store(relu ? choose(value < zero, zero, value) : value, to + at, lanes);
    });
  }
}

void finish_pixels(const Outlet& outlet, const MatrixView& sums, Span pixels, int64_t step, Span columns) {
  outlet.result.dtype == DType::bf16 ? finish_as<Bfloat16>(outlet, sums, pixels, step, columns)
                                     : finish_as<float>(outlet, sums, pixels, step, columns);
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(gather);
HWY_EXPORT(copy_rows);
HWY_EXPORT(finish_pixels);

}  // namespace

void gather_patches(const Correlation& correlation, const void* source, Span positions, Span depth,
                    const MatrixView& to, int64_t row_length) {
  HWY_DYNAMIC_DISPATCH(gather)(correlation, source, positions, depth, to, row_length);
}

void convert_rows(const MatrixView& from, const MatrixView& to, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(from, to, rows, columns);
}

Outlet::Outlet(const Epilogue& epilogue, const Operands& operands, DType dtype, int64_t channels)
    : result{operands.outputs[0], dtype, channels},
      addend{epilogue.addend ? operands.inputs[epilogue.addend_input()] : nullptr, dtype, channels},
      gate{epilogue.gate ? operands.inputs[epilogue.gate_input()] : nullptr, dtype, channels},
      bias(epilogue.bias ? operands.input<float>(epilogue.bias_input()) : nullptr),
      relu(epilogue.relu) {}

void Outlet::finish(const MatrixView& sums, Span pixels, int64_t step, Span columns) const {
  HWY_DYNAMIC_DISPATCH(finish_pixels)(*this, sums, pixels, step, columns);
}

void Outlet::expect(Span pixels, int64_t step, Span columns) const {
  const int64_t bytes = columns.count * size_of(result.dtype);
  for (const MatrixView* matrix : {&result, &addend, &gate}) {
    if (matrix->data == nullptr || (matrix == &addend && addend.data == result.data)) continue;
    for (int64_t index = 0; index < pixels.count; ++index) {
      const auto* row =
          static_cast<const std::byte*>(matrix->at(pixels.start + index * step, columns.start).data);
      for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(row + at, 0, 2);
    }
  }
}

}  // namespace tally::cpu
#endif
