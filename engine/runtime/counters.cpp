#include "engine/runtime/counters.h"

#include <map>

namespace tally {
namespace {

std::map<std::string, HardwareCounters>& registry() {
  static std::map<std::string, HardwareCounters> by_backend;
  return by_backend;
}

}  // namespace

RegisterCounters::RegisterCounters(const std::string& backend, HardwareCounters counters) {
  registry()[backend] = std::move(counters);
}

HardwareCounters counters_of(const std::string& backend) { return registry()[backend]; }

}  // namespace tally
