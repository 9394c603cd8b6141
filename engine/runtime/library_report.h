#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tally {

/// An outside library that a back end opens at run time, for `doctor`.
struct LibraryReport {
  std::string name;
  /// Gives its version and file, or throws an Error that says what is wrong with it. Needs no device.
  std::function<std::string()> describe;
};

/// A static one of these, in the back end, makes its libraries known.
struct RegisterLibraries {
  explicit RegisterLibraries(const std::vector<LibraryReport>& libraries);
};

/// Those of the back ends that are loaded.
const std::vector<LibraryReport>& all_libraries();

}  // namespace tally
