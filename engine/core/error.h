#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tally {

/// The run failed: bad data, a wrong shape, a device fault.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The caller asked for something that does not exist or makes no sense.
struct UsageError : Error {
  using Error::Error;
};

struct OutOfMemory : Error {
  using Error::Error;
};

template <class Exception = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Exception(fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class Exception = Error, class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!holds) fail<Exception>(format, std::forward<Arguments>(arguments)...);
}

/// Throws a UsageError that gives the nearest of the valid names.
[[noreturn]] void fail_unknown(std::string_view what, std::string_view given,
                               const std::vector<std::string>& valid);

}  // namespace tally
