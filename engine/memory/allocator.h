#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace tally {

enum class Category : uint8_t {
  weights,
  weight_gradients,
  feature_maps,
  activation_gradients,
  optimizer_state,
  workspace,
  input,
  communication,
};
inline constexpr size_t kCategoryCount = 8;
std::string_view format_as(Category category);

/// Staging memory is on the host, and is pinned where the device copies from it by itself.
enum class Space : uint8_t { device, staging };

/// Every allocation and every planned block starts at a multiple of this.
inline constexpr int64_t kBlockAlignment = 256;

/// Where a back end gets raw memory. Throws OutOfMemory.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  virtual void* acquire(int64_t bytes, Space space) = 0;
  virtual void release(void* address, int64_t bytes, Space space) noexcept = 0;
};

struct Allocation {
  int64_t bytes;
  Space space;
  Category category;
  std::string layer;
};

class Allocator;

struct ReturnToAllocator {
  Allocator* allocator;
  void operator()(std::byte* address) const noexcept;
};
using Buffer = std::unique_ptr<std::byte, ReturnToAllocator>;

/// Hands out and tags all of one device's memory.
class Allocator {
 public:
  explicit Allocator(MemorySource& source) : source_(source) {}

  Buffer allocate(Allocation allocation);

  std::vector<Allocation> live_allocations() const;
  int64_t reserved_bytes(Space space) const;
  /// Calls to `allocate` so far. A steady step adds none.
  int64_t allocation_count() const;

 private:
  friend ReturnToAllocator;

  MemorySource& source_;
  mutable std::mutex mutex_;
  std::map<std::byte*, Allocation> live_;
  int64_t allocation_count_ = 0;
};

}  // namespace tally
