#include "kernels/cpu/convolution/pixels.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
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
#pragma GCC unroll 2
  for (int64_t at = 0; at < count - kLanes; at += kLanes) store(load(from + at), to + at);
  store(load(from + count - kLanes), to + count - kLanes);
}

template <class To>
HWY_INLINE void clear_run(To* to, int64_t count) {
  if (count > 0) std::memset(static_cast<void*>(to), 0, count * sizeof(To));
}

/// Where the stretch of a patch lies in the source. Within one row of the window, a patch is one run.
struct PatchRuns {
  PatchRuns(const Correlation& shape, Span depth)
      : run(shape.across.taps * shape.source_channels),
        source_row(shape.across.source.size * shape.source_channels),
        first_tap(depth.start / run),
        last_tap((depth.end() - 1) / run),
        first_begin(depth.start - first_tap * run),
        last_end(depth.end() - last_tap * run) {}

  /// Calls `visit(tap, begin, end)` for each row of the window.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (int64_t tap = first_tap, begin = first_begin; tap <= last_tap; ++tap, begin = 0) {
      visit(tap, begin, tap == last_tap ? last_end : run);
    }
  }

  int64_t run, source_row, first_tap, last_tap, first_begin, last_end;
};

/// Neighbouring patches that touch no padding. `corner` is the first one's, and each is `step` after the
/// last.
template <class From, class To>
HWY_NOINLINE void gather_inner(const PatchRuns runs, const From* corner, int64_t step, int64_t patches,
                               To* to, int64_t stride) {
  runs.for_each([&](int64_t tap, int64_t begin, int64_t end) TALLY_INLINE {
    const From* from = corner + tap * runs.source_row + begin;
    for (int64_t patch = 0; patch < patches; ++patch)
      copy_run(from + patch * step, to + patch * stride, end - begin);
    to += end - begin;
  });
}

/// One patch whose corner is at row `top` and element `left` of an image.
template <class From, class To>
HWY_NOINLINE void gather_at_edge(const PatchRuns runs, const From* image, int64_t height, int64_t top,
                                 int64_t left, To* to) {
  runs.for_each([&](int64_t tap, int64_t begin, int64_t end) TALLY_INLINE {
    const int64_t row = top + tap;
    const int64_t real_begin = row >= 0 && row < height ? std::clamp(-left, begin, end) : end;
    const int64_t real_end = std::clamp(runs.source_row - left, real_begin, end);
    clear_run(to, real_begin - begin);
    copy_run(image + row * runs.source_row + left + real_begin, to + (real_begin - begin),
             real_end - real_begin);
    clear_run(to + (real_end - begin), end - real_end);
    to += end - begin;
  });
}

template <class From, class To>
void gather_as(const Correlation& shape, const From* source, Span positions, Span depth,
               const MatrixView& rows, int64_t row_length) {
  const PatchRuns runs(shape, depth);
  const int64_t height = shape.down.source.size;
  const int64_t step = shape.across.source.step * shape.source_channels;
  auto* first_row = static_cast<To*>(rows.data);
  // Whole vectors of zeros, which the patches then partly overwrite.
  for (int64_t at = depth.count / kLanes * kLanes; at < row_length; at += kLanes) {
    for (int64_t index = 0; index < positions.count; ++index)
      store(Floats(0.0F), first_row + index * rows.stride + at);
  }
  Correlation::Position at = shape.position(positions.start);
  for (int64_t index = 0; index < positions.count;) {
    const From* image = source + at.image * height * runs.source_row;
    const int64_t top = shape.down.source.at(at.down);
    const int64_t left = shape.across.source.at(at.across) * shape.source_channels;
    const bool may_be_inner = left >= 0 && top + runs.first_tap >= 0 && top + runs.last_tap < height;
    int64_t inner = may_be_inner ? std::min(positions.count - index, shape.across.positions - at.across) : 0;
    while (inner > 0 && left + (inner - 1) * step + runs.run > runs.source_row) --inner;
    To* to = first_row + index * rows.stride;
    inner > 0 ? gather_inner(runs, image + top * runs.source_row + left, step, inner, to, rows.stride)
              : gather_at_edge(runs, image, height, top, left, to);
    index += std::max<int64_t>(inner, 1);
    at.across += std::max<int64_t>(inner, 1);
    if (at.across < shape.across.positions) continue;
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
