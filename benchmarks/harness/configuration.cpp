#include "benchmarks/harness/configuration.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tally {
namespace {

constexpr std::array<std::string_view, 3> kNames{"tally", "pytorch", "jax"},
    kTitles{"Tally", "PyTorch", "JAX"};

}  // namespace

std::string_view format_as(Framework framework) { return kNames.at(std::to_underlying(framework)); }

std::string_view title_of(Framework framework) { return kTitles.at(std::to_underlying(framework)); }

Framework parse_framework(const std::string& name) {
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail_unknown("framework", name, {kNames.begin(), kNames.end()});
  return static_cast<Framework>(found - kNames.begin());
}

}  // namespace tally
