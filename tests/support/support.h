#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/runtime/device.h"

namespace tally::test {

/// A new empty folder, removed with the object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }
  /// Creates the file and its folders, and gives its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// The folder of bench_train and the other programs: the test program's own.
std::filesystem::path programs_folder();

/// `below` in the folder that TALLY_TEST_DATA names. When it is absent, marks the test skipped and gives
/// an empty path, on which the test returns.
std::filesystem::path data_or_skip(const std::filesystem::path& below = {});

/// "Cpu" and "Cuda", for parameterised suites: a test that needs a GPU has "Cuda" in its name.
const std::vector<std::string>& device_names();

/// Opens "Cpu" or "Cuda". Without a GPU, marks the test skipped and gives null, on which the test returns.
/// With TALLY_TEST_REQUIRE_GPU set, a GPU that does not open is a failure instead.
std::unique_ptr<Device> device_or_skip(const std::string& name);

/// Holds when `action` throws a tally::Error whose message has all the words:
/// `EXPECT_TRUE(fails_with([&] { read(path); }, {"line 3", "empty"}))`.
testing::AssertionResult fails_with(const std::function<void()>& action,
                                    const std::vector<std::string>& words);

/// The same for a UsageError.
testing::AssertionResult refuses_with(const std::function<void()>& action,
                                      const std::vector<std::string>& words);

}  // namespace tally::test

#define TALLY_BIN_DIR (::tally::test::programs_folder().string())
