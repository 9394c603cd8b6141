#pragma once

#include <cstdint>
#include <string>

#include "engine/core/stopwatch.h"

namespace tally {

/// On standard error: a bar on a terminal, else a plain line now and then.
class Progress {
 public:
  Progress(std::string title, int64_t total, bool is_shown = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Whether it is time to show something again.
  bool due() const;
  void show(int64_t done, const std::string& detail);
  /// Takes the bar away, so that other text can be printed.
  void clear() const;

 private:
  std::string title_;
  int64_t total_;
  bool is_shown_, on_terminal_;
  Stopwatch since_start_, since_shown_;
};

}  // namespace tally
