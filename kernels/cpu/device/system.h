#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace tally::cpu {

/// What Linux says of the machine and of this process's share of it.
class System {
 public:
  /// `root` holds proc/ and sys/.
  explicit System(std::filesystem::path root = "/") : root_(std::move(root)) {}

  std::string processor_name() const;
  /// The whole cores' worth of time that the process's control groups allow, at least one.
  std::optional<int> core_quota() const;

  /// What the process can still take without swapping or reaching a control group's limit.
  int64_t available_bytes() const;
  int64_t resident_bytes() const;
  int64_t peak_resident_bytes() const;

  /// What the processor's packages have used since the first call, where the user may read that. Their
  /// counters wrap within the hour, so call it more often.
  std::optional<double> joules();

 private:
  std::map<std::filesystem::path, int64_t> last_microjoules_;
  double joules_ = 0;
  std::filesystem::path root_;
};

}  // namespace tally::cpu
