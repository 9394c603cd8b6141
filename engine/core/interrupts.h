#pragma once

#include <array>
#include <csignal>

namespace tally {

/// While one lives, Ctrl-C, SIGTERM and SIGUSR1 (which schedulers send as a warning) are only noted, so that
/// the program can stop in good order.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  bool arrived() const;

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGUSR1};
  std::array<void (*)(int), kSignals.size()> before_{};
  int count_before_;
};

}  // namespace tally
