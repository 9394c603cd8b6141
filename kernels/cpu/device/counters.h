#pragma once

#include <cstdint>
#include <functional>

namespace tally::cpu {

/// How often an event of perf_event_open occurs in user space during `work`, on all the threads that this
/// process has when it starts. Throws before running it if Linux refuses.
double count_event(uint32_t type, uint64_t event, const std::function<void()>& work);

}  // namespace tally::cpu
