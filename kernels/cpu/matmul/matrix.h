#pragma once

#include <cstddef>

#include "engine/core/dtype.h"

namespace tally::cpu {

/// A corner of a row-major matrix in host memory.
struct MatrixView {
  void* data = nullptr;
  DType dtype = DType::f32;
  /// Elements from one row to the next. 0 repeats one row, as a bias does.
  int64_t stride = 0;

  MatrixView at(int64_t row, int64_t column) const {
    if (data == nullptr) return *this;
    return {static_cast<std::byte*>(data) + (row * stride + column) * size_of(dtype), dtype, stride};
  }
};

/// What one lane of a product's instruction takes: a float, or the bits of two bf16 neighbours in depth.
using Word = float;

inline constexpr int64_t kCacheLine = 64;

/// Packed operands are padded with zeros to a multiple of this many words of depth.
inline constexpr int64_t kDepthMultiple = 16;

/// A stripe is this many columns of a matrix of floats, so each of its rows is a cache line.
inline constexpr int64_t kStripeWidth = 16;

}  // namespace tally::cpu
