#include "engine/runtime/library_report.h"

namespace tally {
namespace {

std::vector<LibraryReport>& registry() {
  static std::vector<LibraryReport> libraries;
  return libraries;
}

}  // namespace

RegisterLibraries::RegisterLibraries(const std::vector<LibraryReport>& libraries) {
  registry().insert(registry().end(), libraries.begin(), libraries.end());
}

const std::vector<LibraryReport>& all_libraries() { return registry(); }

}  // namespace tally
