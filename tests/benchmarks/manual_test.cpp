// The manual against the programs, and the tree against the manual.
#include <gmock/gmock.h>

#include <ranges>
#include <regex>
#include <set>
#include <sstream>

#include "benchmarks/harness/command_line.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

namespace fs = std::filesystem;

class SourceTree : public testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists(root / "docs")) GTEST_SKIP() << "the source tree is not here";
  }

  std::vector<fs::path> files_below(const std::string& folder, const std::set<fs::path>& extensions) const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(root / folder)) {
      if (extensions.contains(entry.path().extension())) files.push_back(entry.path());
    }
    return files;
  }

  std::vector<fs::path> pages() const {
    std::vector<fs::path> all = files_below("docs", {".md"});
    all.push_back(root / "README.md");
    return all;
  }

  /// The first group of each match, line by line.
  static Words matches_in(const fs::path& file, const std::regex& pattern) {
    Words found;
    std::istringstream text(read_file(file));
    for (std::string line; std::getline(text, line);) {
      for (std::sregex_iterator match(line.begin(), line.end(), pattern), end; match != end; ++match)
        found.push_back((*match)[1]);
    }
    return found;
  }

  /// The arguments of each `bench_train` in a block of code.
  std::set<Words> commands() const {
    const std::regex pattern(R"(^    (?:\w+=\S+ )*(?:scripts/|bin/)?bench_train ([^#&|\\]*))");
    std::set<Words> all;
    for (const fs::path& page : pages()) {
      for (const std::string& text : matches_in(page, pattern)) all.insert(split_arguments(text));
    }
    return all;
  }

  const fs::path root = fs::weakly_canonical(programs_folder() / "../share/tally/baselines") / "../..";
};

TEST_F(SourceTree, DocumentedCommandsUseOptionsThatExist) {
  std::map<Words, std::string> helps;
  for (const Words& words : commands()) {
    const Words command = words[0].starts_with('-') ? Words() : Words{words[0]};
    if (!helps.contains(command)) helps[command] = succeed(command + Words{"--help"}).out;
    EXPECT_THAT(helps[command], testing::HasSubstr("Examples:"));
    for (const std::string& word : words) {
      if (!word.starts_with("--") || word.contains(' ')) continue;
      EXPECT_THAT(helps[command], testing::HasSubstr(word + ' ')) << testing::PrintToString(words);
    }
  }
  EXPECT_GE(helps.size(), 10);
}

TEST_F(SourceTree, QuickDocumentedCommandsRun) {
  int count = 0;
  for (const Words& words : commands()) {
    if ((words[0] != "plan" && words[0] != "list") || std::ranges::contains(words, "MODEL")) continue;
    // Whether a batch fits must not depend on this machine.
    const bool needs_limit = words[0] == "plan" && !std::ranges::contains(words, "--memory-limit");
    EXPECT_FALSE(succeed(needs_limit ? words + Words{"--memory-limit", "64GiB"} : words).out.empty());
    ++count;
  }
  EXPECT_GE(count, 3);
}

TEST_F(SourceTree, LinksInTheManualLeadToFiles) {
  const std::regex link(R"(\]\(([^ ):#]+)[)#])");
  for (const fs::path& page : pages()) {
    for (const std::string& target : matches_in(page, link))
      EXPECT_TRUE(fs::exists(page.parent_path() / target)) << target << " in " << page;
  }
}

TEST_F(SourceTree, IncludesPointOneWay) {
  const std::map<std::string, Words> known{
      {"engine", {"engine"}},
      {"kernels", {"engine", "kernels"}},
      {"datasets", {"engine", "datasets"}},
      {"models", {"engine", "datasets", "models"}},
      {"benchmarks", {"engine", "kernels", "datasets", "models", "benchmarks"}}};
  const std::regex include(R"(^#include "(\w+)/)");
  for (const auto& [folder, allowed] : known) {
    for (const fs::path& file : files_below(folder, {".h", ".cpp", ".cuh", ".cu"}))
      EXPECT_THAT(matches_in(file, include), testing::Each(testing::AnyOfArray(allowed))) << file;
  }
}

}  // namespace
}  // namespace tally::test
