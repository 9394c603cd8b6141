#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tally {

enum class ShapeKind : uint8_t { gemm, convolution, recurrent };

struct ListedShape {
  ShapeKind kind;
  /// By DeepBench's name for the column. A flag is 0 or 1, and `cell` is a Cell.
  std::map<std::string, int64_t> values;
  /// Such as "hidden=512,batch=16,timesteps=25,cell=lstm".
  std::string text;
};

/// The distinct rows of a table, in order. Its header tells the kind. Every Error names the file and the
/// line.
std::vector<ListedShape> read_shape_list(const std::filesystem::path& file);

}  // namespace tally
