#include "kernels/cpu/device/system.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

namespace tally::cpu {
namespace {

using Path = std::filesystem::path;

/// The rest of the first line that starts with `key`, from its first character past blanks and colons.
std::string field(const Path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key))
      return line.substr(std::min(line.size(), line.find_first_not_of(" \t:", key.size())));
  }
  return {};
}

/// Unset for "max", -1 and a missing file, all of which mean no limit.
std::optional<int64_t> number(const Path& file, std::string_view key = {}, int position = 0) {
  std::istringstream words(field(file, key));
  int64_t value = -1;
  for (int word = 0; word <= position; ++word) words >> value;
  return words && value >= 0 ? std::optional(value) : std::nullopt;
}

int64_t kibibytes(const Path& file, std::string_view key) { return number(file, key).value_or(0) * 1024; }

/// The folders of the process's control group and of all above it, in either version of the hierarchy. In a
/// container the deeper ones may not exist, and the top one is the container's own.
std::vector<Path> control_groups(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    const bool unified = controllers.empty();
    if (!unified && !("," + controllers + ",").contains("," + controller + ",")) continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const Path& name : Path(group).relative_path()) folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

std::string System::processor_name() const {
  const Path file = root_ / "proc/cpuinfo";
  const std::string name = field(file, "model name");
  return !name.empty() ? name : "CPU " + field(file, "CPU implementer") + " " + field(file, "CPU part");
}

std::optional<int> System::core_quota() const {
  std::optional<int> cores;
  const auto limit = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (!quota || period.value_or(0) == 0) return;
    const auto allowed = static_cast<int>(std::max<int64_t>(1, *quota / *period));
    cores = std::min(allowed, cores.value_or(allowed));
  };
  for (const Path& group : control_groups(root_, "cpu")) {
    limit(number(group / "cpu.max"), number(group / "cpu.max", {}, 1));
    limit(number(group / "cpu.cfs_quota_us"), number(group / "cpu.cfs_period_us"));
  }
  return cores;
}

int64_t System::available_bytes() const {
  int64_t available = kibibytes(root_ / "proc/meminfo", "MemAvailable:");
  for (const Path& group : control_groups(root_, "memory")) {
    const auto limit = [&](const char* limit_file, const char* usage_file, const std::string& prefix) {
      const std::optional<int64_t> most = number(group / limit_file);
      if (!most) return;
      // Cached files count as used, but give way.
      const int64_t cached = number(group / "memory.stat", prefix + "active_file ").value_or(0) +
                             number(group / "memory.stat", prefix + "inactive_file ").value_or(0);
      const int64_t used = std::max<int64_t>(0, number(group / usage_file).value_or(0) - cached);
      available = std::clamp<int64_t>(*most - used, 0, available);
    };
    limit("memory.max", "memory.current", "");
    limit("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return available;
}

std::optional<double> System::joules() {
  std::error_code absent;
  for (const Path& zone : std::filesystem::directory_iterator(root_ / "sys/class/powercap", absent)) {
    const std::optional<int64_t> now = number(zone / "energy_uj");
    // Other zones are parts of these, or the same ones by another route.
    if (!now || !zone.filename().string().starts_with("intel-rapl:") ||
        !field(zone / "name", {}).starts_with("package"))
      continue;
    const int64_t used = *now - std::exchange(last_microjoules_.try_emplace(zone, *now).first->second, *now);
    joules_ +=
        1e-6 * static_cast<double>(used + (used < 0 ? number(zone / "max_energy_range_uj").value_or(0) : 0));
  }
  return last_microjoules_.empty() ? std::nullopt : std::optional(joules_);
}

int64_t System::resident_bytes() const { return kibibytes(root_ / "proc/self/status", "VmRSS:"); }

// Not getrusage, whose peak starts at that of whichever process started this one.
int64_t System::peak_resident_bytes() const { return kibibytes(root_ / "proc/self/status", "VmHWM:"); }

}  // namespace tally::cpu
