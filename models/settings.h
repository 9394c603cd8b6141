#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tally {

struct Setting {
  std::string name, value, meaning;
};

/// A model's `--set` values. Each wrong name or value is a UsageError that says what would be right.
class Settings {
 public:
  explicit Settings(std::vector<Setting> defaults = {}) : settings_(std::move(defaults)) {}

  /// Takes "KEY=VALUE".
  void assign(const std::string& assignment);

  const std::vector<Setting>& all() const { return settings_; }
  const std::string& text(const std::string& name) const;
  int64_t integer(const std::string& name, int64_t least, int64_t most) const;
  /// The value, which must be one of these.
  const std::string& choice(const std::string& name, const std::vector<std::string>& valid) const;
  double number(const std::string& name, double least, double most) const;

 private:
  size_t index_of(const std::string& name) const;

  std::vector<Setting> settings_;
};

}  // namespace tally
