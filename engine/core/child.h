#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tally {

struct ChildOptions {
  /// Where its standard output goes.
  enum class Output : uint8_t { with_errors, to_parent, inherited };
  Output output = Output::with_errors;
  /// Takes its standard error, which otherwise is ours.
  std::optional<std::filesystem::path> log;
  /// Each is "NAME=VALUE", on top of our own.
  std::vector<std::string> environment;
  /// In a process group of its own, Ctrl-C does not reach it, and signals reach all that it has started.
  bool own_group = false;
};

/// How a program ended.
struct Ending {
  /// -1 if a signal ended it.
  int status = 0;
  /// Such as "was ended: Killed". Empty if it exited with 0.
  std::string failure;
};

/// Another program, started without a shell. Its standard input is a socket, which carries both ways and
/// raises no signal when the other end is gone. It is killed with the object, and gets SIGTERM if we die.
class Child {
 public:
  explicit Child(std::vector<std::string> command, const ChildOptions& options = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Both are false if it has ended before all was moved.
  bool write(std::span<const std::byte> bytes) const;
  bool read(std::span<std::byte> bytes) const;
  /// Without the line feed. Nothing once it has ended.
  std::optional<std::string> read_line() const;
  /// Closes its input, and gives all that it still sends.
  std::string read_rest() const;

  void send_signal(int signal) const;
  Ending wait();
  /// Nothing if it is still running after that long.
  std::optional<Ending> wait_for(double seconds);

 private:
  void reap(int flags);

  int socket_ = -1;
  pid_t process_ = 0;
  bool own_group_;
  std::optional<Ending> ending_;
};

}  // namespace tally
