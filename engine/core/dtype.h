#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tally {

/// How a tensor is stored. Arithmetic is always fp32.
enum class DType : uint8_t { f32, bf16, i32, u8 };

/// What the user asked for. tf32 stores fp32 and lets matrix units round their operands.
enum class Precision : uint8_t { fp32, tf32, bf16 };

constexpr int64_t size_of(DType dtype) {
  if (dtype == DType::u8) return 1;
  return dtype == DType::bf16 ? 2 : 4;
}
constexpr bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::bf16; }

/// The storage of activations and matrix operands.
constexpr DType compute_dtype(Precision precision) {
  return precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

std::string_view format_as(DType dtype);
std::string_view format_as(Precision precision);
Precision parse_precision(std::string_view name);

/// Rounds `values` to `dtype` into host memory.
void encode(std::span<const double> values, DType dtype, void* destination);
std::vector<double> decode(const void* source, DType dtype, int64_t count);

}  // namespace tally
