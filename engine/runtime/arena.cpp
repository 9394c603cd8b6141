#include "engine/runtime/arena.h"

#include <algorithm>

namespace tally {

Arena::~Arena() {
  try {
    device_.synchronize();
  } catch (const Error& error) {
    fmt::print(stderr, "The device failed during its last run: {}\n", error.what());
  }
}

void Arena::make_room_for(const Plan& plan) {
  const auto raise = [&](int64_t& bytes, int64_t needed) {
    if (needed > bytes) must_grow_ = true;
    bytes = std::max(bytes, needed);
  };
  raise(planned_bytes_, plan.arena_bytes);
  raise(input_bytes_, plan.input_bytes);
  raise(staged_bytes_, plan.input_bytes + plan.output_bytes);
}

std::byte* Arena::base() {
  if (!must_grow_) return memory_.get();
  device_.synchronize();
  memory_.reset();
  Allocator& allocator = device_.allocator();
  memory_ = allocator.allocate({planned_bytes_, Space::device, Category::workspace, "arena"});
  // Now, so that the first run of a long bucket does not pay for faulting its pages in.
  device_.fill(memory_.get(), 0, planned_bytes_);
  for (Slot& slot : slots_) {
    // The last runs' outputs may not have been read yet.
    Buffer staging = allocator.allocate({staged_bytes_, Space::staging, Category::input, "input"});
    std::copy_n(slot.staging.get(), slot.staging_bytes, staging.get());
    slot.staging = std::move(staging);
    slot.staging_bytes = staged_bytes_;
    slot.landing.reset();
    if (!device_.info().is_host)
      slot.landing = allocator.allocate({input_bytes_, Space::device, Category::input, "input"});
    slot.done = device_.make_event();
  }
  must_grow_ = false;
  ++generation_;
  return memory_.get();
}

Arena::Slot& Arena::next_slot() {
  base();
  Slot& slot = slots_.at(runs_ % 2);
  slot.done->wait();
  slot.run = -1;
  return slot;
}

int64_t Arena::finish_run() {
  Slot& slot = slots_.at(runs_ % 2);
  slot.done->record();
  return slot.run = runs_++;
}

}  // namespace tally
