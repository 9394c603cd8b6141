#include "engine/ops/expression.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace tally {

const ScalarInfo& info_of(Scalar function) {
#define TALLY_INFO(name, arity, formula) ScalarInfo{#name, arity, #formula},
  static constexpr std::array kInfos{ScalarInfo{"input", 0, ""}, ScalarInfo{"constant", 0, ""},
                                     TALLY_SCALAR_FUNCTIONS(TALLY_INFO)};
#undef TALLY_INFO
  return kInfos.at(static_cast<size_t>(function));
}

std::string describe(const Expression& expression) {
  std::vector<std::string> parts;
  for (const auto& [function, operands, constant] : expression) {
    const ScalarInfo& info = info_of(function);
    if (function == Scalar::input) {
      parts.push_back(fmt::format("x{}", operands[0]));
    } else if (function == Scalar::constant) {
      parts.push_back(fmt::format("{}", constant));
    } else {
      parts.push_back(
          fmt::format("{}({})", info.name, fmt::join(std::span(operands).first(info.arity), ",")));
    }
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

BroadcastLayout broadcast_layout(const Shape& output, const std::vector<Shape>& inputs) {
  BroadcastLayout layout{{}, std::vector<std::vector<int64_t>>(inputs.size())};
  std::vector<int64_t> dense_strides(inputs.size(), 1);
  std::vector<bool> repeated_before;
  for (size_t from_end = 1; from_end <= output.size(); ++from_end) {
    const int64_t extent = output[output.size() - from_end];
    if (extent == 1) continue;
    std::vector<bool> repeated;
    repeated.reserve(inputs.size());
    for (const Shape& input : inputs) {
      repeated.push_back(from_end > input.size() || input[input.size() - from_end] == 1);
    }
    const bool starts_axis = layout.extents.empty() || repeated != repeated_before;
    if (starts_axis) layout.extents.insert(layout.extents.begin(), 1);
    layout.extents.front() *= extent;
    for (size_t input = 0; input < inputs.size(); ++input) {
      std::vector<int64_t>& strides = layout.strides[input];
      if (starts_axis) strides.insert(strides.begin(), repeated[input] ? 0 : dense_strides[input]);
      if (!repeated[input]) dense_strides[input] *= extent;
    }
    repeated_before = repeated;
  }
  if (layout.extents.empty()) return {{1}, std::vector(inputs.size(), std::vector<int64_t>{0})};
  return layout;
}

}  // namespace tally
