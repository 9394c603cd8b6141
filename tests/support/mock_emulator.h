#pragma once

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "tests/support/support.h"

namespace tally::test {

/// While it lives, `ale:` games are played by a shell script with four actions and black screens. It has the
/// games "steady", which never ends, and "crash", which dies at its first move.
class MockEmulator {
 public:
  MockEmulator() {
    if (const char* given = std::getenv(kVariable)) outer_ = given;
    const std::filesystem::path script = folder_.write("emulator", R"sh(#!/bin/sh
game=$2 count=$3
exec >&0
echo $$ >>"$0.processes"
case $game in steady | crash) echo actions 4 ;; *) echo games steady crash && exit ;; esac
head -c $((count * 84 * 84)) /dev/zero
while [ "$(head -c $((count * 4)) 2>/dev/null | wc -c)" -gt 0 ]; do
  [ "$game" = steady ] || kill -KILL $$
  head -c $((count * (84 * 84 + 4 + 1))) /dev/zero
done
)sh");
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
    setenv(kVariable, script.c_str(), 1);
  }
  MockEmulator(const MockEmulator&) = delete;
  MockEmulator& operator=(const MockEmulator&) = delete;
  ~MockEmulator() { setenv(kVariable, outer_.c_str(), 1); }

  /// The ids of all that have started.
  std::vector<int> processes() const {
    std::ifstream list(folder_ / "emulator.processes");
    return {std::istream_iterator<int>(list), {}};
  }

  /// How many of them still exist, if only to be waited for.
  int left() const {
    int count = 0;
    for (const int id : processes()) count += std::filesystem::exists("/proc/" + std::to_string(id)) ? 1 : 0;
    return count;
  }

  static constexpr const char* kVariable = "TALLY_ATARI_PYTHON";

 private:
  ScratchFolder folder_;
  std::string outer_;
};

}  // namespace tally::test
