#pragma once

#include <string_view>

namespace tally {

extern const std::string_view kVersion;
/// Empty when the source was not a git checkout.
extern const std::string_view kCommit;

}  // namespace tally
