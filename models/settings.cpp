#include "models/settings.h"

#include <algorithm>
#include <charconv>

#include "engine/core/error.h"

namespace tally {
namespace {

template <class Number>
Number parse(const std::string& name, const std::string& text, Number least, Number most, const char* kind) {
  Number value{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  require<UsageError>(status == std::errc() && *end == '\0' && least <= value && value <= most,
                      "setting '{}' must be {} from {} to {}, not '{}'", name, kind, least, most, text);
  return value;
}

}  // namespace

size_t Settings::index_of(const std::string& name) const {
  std::vector<std::string> names;
  for (const Setting& setting : settings_) {
    if (setting.name == name) return names.size();
    names.push_back(setting.name);
  }
  fail_unknown("setting", name, names);
}

void Settings::assign(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  require<UsageError>(equals != std::string::npos, "--set takes KEY=VALUE, not '{}'", assignment);
  settings_[index_of(assignment.substr(0, equals))].value = assignment.substr(equals + 1);
}

const std::string& Settings::text(const std::string& name) const { return settings_[index_of(name)].value; }

int64_t Settings::integer(const std::string& name, int64_t least, int64_t most) const {
  return parse(name, text(name), least, most, "a whole number");
}

const std::string& Settings::choice(const std::string& name, const std::vector<std::string>& valid) const {
  if (!std::ranges::contains(valid, text(name))) fail_unknown(name, text(name), valid);
  return text(name);
}

double Settings::number(const std::string& name, double least, double most) const {
  return parse(name, text(name), least, most, "a number");
}

}  // namespace tally
