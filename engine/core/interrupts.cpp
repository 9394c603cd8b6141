#include "engine/core/interrupts.h"

#include <atomic>

namespace tally {
namespace {

std::atomic<int> arrivals = 0;

}  // namespace

Interrupts::Interrupts() : count_before_(arrivals) {
  for (size_t index = 0; index < kSignals.size(); ++index) {
    before_[index] = std::signal(kSignals[index], [](int) { ++arrivals; });
  }
}

Interrupts::~Interrupts() {
  for (size_t index = 0; index < kSignals.size(); ++index) std::signal(kSignals[index], before_[index]);
}

bool Interrupts::arrived() const { return arrivals != count_before_; }

}  // namespace tally
