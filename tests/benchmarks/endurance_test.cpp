// Runs that last long, or that meet another.
#include <fstream>
#include <future>

#include "tests/support/small_models.h"

namespace tally::test {
namespace {

TEST(Endurance, MemoryStaysFlatOverTenThousandSteps) {
  const auto peak_after = [](const std::string& steps) {
    return succeed({"--model", "seq2seq", "--set",
                    "hidden=8,length=2,source_vocabulary=16,target_vocabulary=16", "--batch-size", "2",
                    "--device", "cpu", "--threads", "1", "--deterministic", "--steps", steps, "--json", "-"})
        .result()["memory"]["process_peak_bytes"]
        .get<int64_t>();
  };
  // The first run may measure the ceilings. The result itself keeps a few numbers of each step.
  peak_after("1");
  constexpr int64_t kBytesAStep = 256;
  EXPECT_LE(peak_after("11000") - peak_after("1000"), 10'000 * kBytesAStep);
}

class SharedCache : public testing::Test {
 protected:
  Outcome tune(const std::string& hidden) const {
    return succeed({"--model", "seq2seq", "--set", "length=3,hidden=" + hidden, "--batch-size", "2",
                    "--device", "cpu", "--threads", "1", "--steps", "1", "--warmup", "0", "--json", "-"},
                   {"TALLY_CACHE=" + cache.path().string()});
  }

  std::map<std::string, std::string> cached_files() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(cache.path()))
      files[entry.path()] = read_file(entry.path());
    return files;
  }

  ScratchFolder cache;
};

TEST_F(SharedCache, KeepsWhatTwoRunsAtOnceHaveTuned) {
  auto other = std::async(std::launch::async, [&] { tune("24"); });
  tune("16");
  other.get();
  const auto files = cached_files();
  EXPECT_FALSE(files.empty());
  tune("16");
  tune("24");
  EXPECT_EQ(cached_files(), files) << "something was tuned again";
}

TEST_F(SharedCache, ThatIsDamagedChangesNoResult) {
  const double loss = tune("16").result()["loss"]["first"];
  for (const auto& [path, text] : cached_files())
    std::ofstream(path) << text.substr(0, text.size() / 2) << std::string(9, '\0') << "\xFF nan -1\n";
  EXPECT_NEAR(tune("16").result()["loss"]["first"].get<double>(), loss, 1e-5 * loss);
}

}  // namespace
}  // namespace tally::test
