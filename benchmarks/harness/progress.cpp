#include "benchmarks/harness/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace tally {

Progress::Progress(std::string title, int64_t total, bool is_shown)
    : title_(std::move(title)),
      total_(total),
      is_shown_(is_shown),
      on_terminal_(is_shown && isatty(STDERR_FILENO) != 0) {}

bool Progress::due() const { return is_shown_ && since_shown_.seconds() >= (on_terminal_ ? 0.2 : 10); }

void Progress::show(int64_t done, const std::string& detail) {
  constexpr int64_t kBarWidth = 12;
  since_shown_ = {};
  const auto left = static_cast<int64_t>(since_start_.seconds() * static_cast<double>(total_ - done) /
                                         static_cast<double>(std::max<int64_t>(done, 1)));
  const std::string counts =
      fmt::format("{}/{}  {}:{:02} left  {}", done, total_, left / 60, left % 60, detail);
  if (!on_terminal_) {
    fmt::print(stderr, "{}  {}\n", title_, counts);
    return;
  }
  // With wrapping off, since a carriage return only goes back to the start of the last row.
  fmt::print(stderr, "\r\x1b[?7l{} [{:<{}}] {}\x1b[K\x1b[?7h", title_,
             std::string(kBarWidth * done / total_, '='), kBarWidth, counts);
}

void Progress::clear() const {
  if (on_terminal_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace tally
