#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tally {

/// One for each name. Unset where the machine lacks that counter.
using CounterValues = std::vector<std::optional<double>>;

/// What a back end's hardware can count while kernels run.
struct HardwareCounters {
  std::vector<std::string> names;
  /// `work` makes `launches` launches and waits for them, and may be run several times. Totals are given for
  /// one launch. Throws an Error that says why if the machine allows none.
  CounterValues (*read)(const std::function<void()>& work, int launches) = nullptr;
};

/// A static one of these makes a back end's counters known.
struct RegisterCounters {
  RegisterCounters(const std::string& backend, HardwareCounters counters);
};

/// Without names for a back end that has none.
HardwareCounters counters_of(const std::string& backend);

}  // namespace tally
