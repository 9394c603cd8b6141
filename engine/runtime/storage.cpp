#include "engine/runtime/storage.h"

#include <algorithm>

#include "engine/runtime/device.h"

namespace tally {

int Storage::add_block(Block block) {
  const int index = static_cast<int>(blocks.size());
  block.group = index;
  blocks.push_back(std::move(block));
  members_.push_back({index});
  return index;
}

void Storage::hold_within(const Tensor& view, const Tensor& x, int64_t offset) {
  places_[view.id()] = places_[x.id()];
  places_[view.id()].offset += offset;
}

void Storage::join(int block, int other, int64_t offset) {
  std::erase(members_[blocks[block].group], block);
  blocks[block].group = blocks[other].group;
  blocks[block].offset = offset;
  members_[blocks[other].group].push_back(block);
}

bool Storage::try_lay_end_to_end(const Tensors& parts) {
  // How far each group has to move, in the frame of the first part's.
  std::map<int, int64_t> moves;
  int64_t wanted = location(parts[0]).offset;
  for (const Tensor& part : parts) {
    const Place& place = places_[part.id()];
    if (place.variable != nullptr || wanted % kTensorAlignment != 0) return false;
    const int64_t move = wanted - location(part).offset;
    if (moves.emplace(blocks[place.block].group, move).first->second != move) return false;
    wanted += part.type().bytes();
  }

  std::vector<std::pair<int64_t, int>> moved;
  for (const auto& [group, move] : moves) {
    for (const int block : members_[group]) {
      // The inputs are uploaded as one range, which nothing else may enter.
      if (moves.size() > 1 && blocks[block].category == Category::input) return false;
      moved.emplace_back(blocks[block].offset + move, block);
    }
  }
  std::ranges::sort(moved);
  const auto overlap = [&](const auto& low, const auto& high) {
    return low.first + blocks[low.second].bytes > high.first;
  };
  if (std::ranges::adjacent_find(moved, overlap) != moved.end()) return false;

  for (const auto& [offset, block] : moved) join(block, places_[parts[0].id()].block, offset);
  return true;
}

std::vector<int> Storage::blocks_under(const Tensor& x) const {
  const Place& place = places_[x.id()];
  if (place.variable != nullptr) return {};
  const int64_t begin = location(x).offset;
  const int64_t end = begin + x.type().bytes();
  std::vector<int> under;
  for (const int block : members_[blocks[place.block].group]) {
    if (blocks[block].offset < end && begin < blocks[block].offset + blocks[block].bytes)
      under.push_back(block);
  }
  return under;
}

Location Storage::location(const Tensor& x) const {
  const Place& place = places_[x.id()];
  return {place.variable, place.offset + (place.variable != nullptr ? 0 : blocks[place.block].offset)};
}

}  // namespace tally
