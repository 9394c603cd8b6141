#include "engine/core/dtype.h"

#include <algorithm>
#include <array>

#include "engine/core/bfloat16.h"
#include "engine/core/error.h"

namespace tally {
namespace {

constexpr std::array<std::string_view, 4> kDTypeNames{"f32", "bf16", "i32", "u8"};
constexpr std::array<std::string_view, 3> kPrecisionNames{"fp32", "tf32", "bf16"};

/// `Wide` is the type that `Stored` converts to and from.
template <class Stored, class Wide = Stored>
void encode_as(std::span<const double> values, void* destination) {
  std::ranges::transform(values, static_cast<Stored*>(destination),
                         [](double value) { return static_cast<Stored>(static_cast<Wide>(value)); });
}

template <class Stored, class Wide = Stored>
std::vector<double> decode_as(const void* source, int64_t count) {
  std::vector<double> values(count);
  std::ranges::transform(std::span(static_cast<const Stored*>(source), count), values.begin(),
                         [](Stored value) { return static_cast<double>(static_cast<Wide>(value)); });
  return values;
}

}  // namespace

std::string_view format_as(DType dtype) { return kDTypeNames.at(static_cast<size_t>(dtype)); }
std::string_view format_as(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) {
    fail_unknown("precision", name, {kPrecisionNames.begin(), kPrecisionNames.end()});
  }
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

void encode(std::span<const double> values, DType dtype, void* destination) {
  if (dtype == DType::f32) encode_as<float>(values, destination);
  if (dtype == DType::bf16) encode_as<Bfloat16, float>(values, destination);
  if (dtype == DType::i32) encode_as<int32_t>(values, destination);
  if (dtype == DType::u8) encode_as<uint8_t>(values, destination);
}

std::vector<double> decode(const void* source, DType dtype, int64_t count) {
  if (dtype == DType::f32) return decode_as<float>(source, count);
  if (dtype == DType::bf16) return decode_as<Bfloat16, float>(source, count);
  if (dtype == DType::u8) return decode_as<uint8_t>(source, count);
  return decode_as<int32_t>(source, count);
}

}  // namespace tally
