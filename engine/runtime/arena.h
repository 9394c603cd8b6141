#pragma once

#include <array>

#include "engine/runtime/device.h"
#include "engine/runtime/plan.h"

namespace tally {

/// The memory that all Programs of a Runtime share: one block for their plans, and two staging slots, so
/// that the host fills one while the device works from the other.
class Arena {
 public:
  struct Slot {
    /// Inputs, then outputs.
    Buffer staging;
    int64_t staging_bytes = 0;
    Buffer landing;
    std::unique_ptr<Event> done;
    /// The run whose outputs it holds.
    int64_t run = -1;
  };

  explicit Arena(Device& device) : device_(device) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Notes what a plan needs, without allocating.
  void make_room_for(const Plan& plan);
  /// Allocates, or grows, if it has to.
  std::byte* base();
  /// Changes whenever the memory moves.
  int generation() const { return generation_; }

  /// The slot of the next run, once the device is done with it.
  Slot& next_slot();
  /// Marks the end of the work enqueued for the next slot, and gives that run's number.
  int64_t finish_run();

  int64_t planned_bytes() const { return planned_bytes_; }
  /// What the two slots take of the device's own memory.
  int64_t slot_bytes() const { return 2 * (device_.info().is_host ? staged_bytes_ : input_bytes_); }

 private:
  Device& device_;
  int64_t planned_bytes_ = 0, input_bytes_ = 0, staged_bytes_ = 0;
  bool must_grow_ = true;
  int generation_ = 0;
  int64_t runs_ = 0;
  Buffer memory_;
  std::array<Slot, 2> slots_;
};

}  // namespace tally
