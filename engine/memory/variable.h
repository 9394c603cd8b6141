#pragma once

#include <functional>
#include <string>

#include "engine/core/shape.h"
#include "engine/memory/allocator.h"

namespace tally {

/// Writes the starting values of the elements from `first` on.
using Initializer = std::function<void(int64_t first, std::span<double> values)>;

/// A tensor that outlives a step: a weight, an optimizer's moment, a decoder's state.
struct Variable {
  std::string name;
  TensorType type;
  Category category = Category::weights;
  /// Zeros when empty.
  Initializer initializer;
  /// Empty until something runs, so that planning allocates nothing.
  Buffer storage;
  /// Where files order the axes otherwise, as PyTorch does a filter's: a file's axis i is `file_axes[i]`.
  std::vector<int> file_axes;

  /// The name without its last part.
  std::string layer() const { return name.substr(0, name.rfind('.')); }
};

}  // namespace tally
