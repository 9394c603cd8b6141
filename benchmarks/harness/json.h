#pragma once

#include <nlohmann/json.hpp>
#include <optional>

// For the few files that write JSON; the library is slow to compile.

namespace tally {

using Json = nlohmann::ordered_json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Whole, class Member>
Json or_null(const std::optional<Whole>& whole, Member Whole::* member) {
  return whole ? Json((*whole).*member) : Json();
}

template <class Pairs>
Json object_of(const Pairs& pairs) {
  Json object = Json::object();
  for (const auto& [name, value] : pairs) object[name] = value;
  return object;
}

/// What stands at a path such as "/memory/peak_bytes", or null.
inline Json field(const Json& whole, const std::string& path) {
  const Json::json_pointer pointer(path);
  return whole.contains(pointer) ? whole[pointer] : Json();
}

inline std::optional<double> number_at(const Json& whole, const std::string& path) {
  const Json found = field(whole, path);
  return found.is_number() ? std::optional(found.get<double>()) : std::nullopt;
}

/// Bytes that are not UTF-8 are replaced.
inline std::string to_text(const Json& json, int indent = 1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + (indent < 0 ? "" : "\n");
}

}  // namespace tally
