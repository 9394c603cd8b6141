#include "tests/support/support.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/runtime/backends.h"

namespace tally::test {

namespace fs = std::filesystem;

namespace {

void skip(const std::string& reason) { GTEST_SKIP() << reason; }

std::unique_ptr<Device> open_simulated_gpu() {
  void* module = dlopen((library_directory() / "libtally_simulated_gpu.so").c_str(), RTLD_NOW);
  if (module == nullptr) fail("{}", dlerror());
  return std::unique_ptr<Device>(reinterpret_cast<Device* (*)()>(dlsym(module, "open_simulated_gpu"))());
}

template <class Expected>
testing::AssertionResult throws_with(const std::function<void()>& action,
                                     const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Expected& error) {
    const std::string message = error.what();
    for (const std::string& word : words) {
      if (!message.contains(word)) {
        return testing::AssertionFailure() << "'" << word << "' is not in: " << message;
      }
    }
    return testing::AssertionSuccess() << message;
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << "another kind of exception was thrown: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string pattern = fs::temp_directory_path() / "tally-test-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, "cannot make {}", pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::write(const fs::path& name, std::string_view bytes) const {
  write_atomically(path_ / name, [&](std::ostream& stream) { stream << bytes; });
  return path_ / name;
}

std::string read_file(const fs::path& path) {
  const std::ifstream stream(path, std::ios::binary);
  require(stream.good(), "cannot read {}", path.string());
  return (std::ostringstream() << stream.rdbuf()).str();
}

fs::path programs_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

fs::path data_or_skip(const fs::path& below) {
  const char* root = std::getenv("TALLY_TEST_DATA");
  if (root == nullptr || *root == '\0') {
    skip("TALLY_TEST_DATA does not name a folder of real data");
    return {};
  }
  fs::path path = root / below;
  if (fs::exists(path)) return path;
  skip(fmt::format("{} does not exist", path.string()));
  return {};
}

const std::vector<std::string>& device_names() {
  static const std::vector<std::string> names{"Cpu", "Cuda"};
  return names;
}

std::unique_ptr<Device> device_or_skip(const std::string& name) {
  if (name == "Cpu") return open_device("cpu");
  require(name == "Cuda", "a test's device is Cpu or Cuda, not {}", name);
  if (std::getenv("TALLY_TEST_SIMULATED_GPU") != nullptr) return open_simulated_gpu();
  try {
    return open_device("cuda");
  } catch (const Error& error) {
    if (std::getenv("TALLY_TEST_REQUIRE_GPU") != nullptr) throw;
    skip(error.what());
    return nullptr;
  }
}

testing::AssertionResult fails_with(const std::function<void()>& action,
                                    const std::vector<std::string>& words) {
  return throws_with<Error>(action, words);
}

testing::AssertionResult refuses_with(const std::function<void()>& action,
                                      const std::vector<std::string>& words) {
  return throws_with<UsageError>(action, words);
}

}  // namespace tally::test
