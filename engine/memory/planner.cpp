#include "engine/memory/planner.h"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "engine/core/shape.h"

namespace tally {
namespace {

struct Group {
  std::vector<Block*> blocks;
  int64_t extent = 0;
  int first = std::numeric_limits<int>::max();
  int last = 0;

  void move_by(int64_t distance) const {
    for (Block* block : blocks) block->offset += distance;
  }
};

/// Each group is moved to start at zero.
std::vector<Group> collect_groups(std::span<Block> blocks) {
  std::map<int, Group> by_id;
  for (Block& block : blocks) by_id[block.group].blocks.push_back(&block);
  std::vector<Group> groups;
  for (auto& [id, group] : by_id) {
    group.move_by(-std::ranges::min(group.blocks, {}, &Block::offset)->offset);
    for (const Block* block : group.blocks) {
      group.extent = std::max(group.extent, block->offset + block->bytes);
      group.first = std::min(group.first, block->first);
      group.last = std::max(group.last, block->last);
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

/// A block's rectangle of memory and time, small enough to scan quickly.
struct Placed {
  int64_t offset, end;
  int first, last;
};

/// `placed` is in the order of its offsets.
int64_t lowest_free_base(const Group& group, const std::vector<Placed>& placed) {
  // Open intervals of bases at which one of the group's blocks would touch a placed one.
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const Block* block : group.blocks) {
    const size_t earlier = taken.size();
    for (const Placed& other : placed) {
      if (other.last < block->first || other.first > block->last) continue;
      const int64_t low = other.offset - block->offset - block->bytes, high = other.end - block->offset;
      if (taken.size() > earlier && low < taken.back().second) {
        taken.back().second = std::max(taken.back().second, high);
      } else {
        taken.emplace_back(low, high);
      }
    }
  }
  std::ranges::sort(taken);
  int64_t base = 0;
  for (const auto& [low, high] : taken) {
    if (low >= base) break;
    if (high > base) base = round_up(high, kBlockAlignment);
  }
  return base;
}

}  // namespace

int64_t pack_by_lifetime(std::span<Block> blocks) {
  std::vector<Group> groups = collect_groups(blocks);
  std::ranges::stable_sort(groups, std::greater{}, &Group::extent);
  std::vector<Placed> placed;
  int64_t arena_bytes = 0;
  for (const Group& group : groups) {
    const int64_t base = lowest_free_base(group, placed);
    group.move_by(base);
    for (const Block* block : group.blocks) {
      placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Placed::offset),
                    {block->offset, block->offset + block->bytes, block->first, block->last});
    }
    arena_bytes = std::max(arena_bytes, base + group.extent);
  }
  return round_up(arena_bytes, kBlockAlignment);
}

int64_t pack_apart(std::span<Block> blocks, int64_t guard_bytes) {
  int64_t base = round_up(guard_bytes, kBlockAlignment);
  for (const Group& group : collect_groups(blocks)) {
    group.move_by(base);
    base = round_up(base + group.extent + guard_bytes, kBlockAlignment);
  }
  return base;
}

}  // namespace tally
