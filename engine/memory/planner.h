#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/memory/allocator.h"

namespace tally {

/// A piece of the arena that is in use from launch `first` to launch `last`, both included.
struct Block {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  /// Blocks of one group keep their distances: the parts of a concatenation, say.
  int group = 0;
  /// Within the group before packing, within the arena after.
  int64_t offset = 0;
  Category category = Category::workspace;
  std::string layer;
};

/// Packs blocks so that none overlaps another that is alive with it. Returns the arena's size.
int64_t pack_by_lifetime(std::span<Block> blocks);

/// Gives every group memory of its own, with at least `guard_bytes` unused on both sides.
int64_t pack_apart(std::span<Block> blocks, int64_t guard_bytes);

}  // namespace tally
