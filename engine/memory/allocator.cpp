#include "engine/memory/allocator.h"

#include <algorithm>

#include "engine/core/shape.h"

namespace tally {

std::string_view format_as(Category category) {
  static constexpr std::array<std::string_view, kCategoryCount> kNames{
      "weights",         "weight_gradients", "feature_maps", "activation_gradients",
      "optimizer_state", "workspace",        "input",        "communication"};
  return kNames.at(static_cast<size_t>(category));
}

void ReturnToAllocator::operator()(std::byte* address) const noexcept {
  const std::scoped_lock lock(allocator->mutex_);
  const auto entry = allocator->live_.extract(address);
  allocator->source_.release(address, entry.mapped().bytes, entry.mapped().space);
}

Buffer Allocator::allocate(Allocation allocation) {
  allocation.bytes = round_up(std::max<int64_t>(allocation.bytes, 1), kBlockAlignment);
  auto* address = static_cast<std::byte*>(source_.acquire(allocation.bytes, allocation.space));
  const std::scoped_lock lock(mutex_);
  live_.emplace(address, std::move(allocation));
  ++allocation_count_;
  return {address, {this}};
}

std::vector<Allocation> Allocator::live_allocations() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> allocations;
  allocations.reserve(live_.size());
  for (const auto& [address, allocation] : live_) allocations.push_back(allocation);
  return allocations;
}

int64_t Allocator::reserved_bytes(Space space) const {
  int64_t bytes = 0;
  for (const Allocation& allocation : live_allocations()) {
    if (allocation.space == space) bytes += allocation.bytes;
  }
  return bytes;
}

int64_t Allocator::allocation_count() const {
  const std::scoped_lock lock(mutex_);
  return allocation_count_;
}

}  // namespace tally
