#include "datasets/environments/emulator.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <iterator>
#include <sstream>

#include "engine/core/error.h"
#include "engine/core/process.h"

namespace tally {
namespace {

/// A process with a socket as its standard input. Unlike a pipe, that carries both ways and raises no signal
/// when the other end is gone.
class Child {
 public:
  explicit Child(const std::vector<std::string>& command) {
    std::array<int, 2> ends{};
    // A child that inherited another's socket would keep that one from seeing it close.
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail("cannot connect to the emulator: {}", std::strerror(errno));
    }
    try {
      process_ = start_program(command, ends[1]);
    } catch (...) {
      for (const int end : ends) close(end);
      throw;
    }
    close(ends[1]);
    socket_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    close(socket_);
    if (process_ == 0) return;
    kill(process_, SIGKILL);
    wait_for_program(process_);
  }

  template <class Element>
  void write(std::span<const Element> values) {
    for (auto bytes = std::as_bytes(values); !bytes.empty();) {
      bytes =
          bytes.subspan(moved(TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL))));
    }
  }

  template <class Element>
  void read(std::span<Element> values) {
    for (auto bytes = std::as_writable_bytes(values); !bytes.empty();) {
      bytes =
          bytes.subspan(moved(TEMP_FAILURE_RETRY(recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL))));
    }
  }

  std::string read_line() {
    std::string line;
    while (!line.ends_with('\n')) read(std::span(&line.append(1, ' ').back(), 1));
    return line;
  }

 private:
  /// The socket fails only when the child has closed it, which it does by ending.
  size_t moved(ssize_t bytes) {
    if (bytes > 0) return bytes;
    const std::string failure = process_ != 0 ? wait_for_program(std::exchange(process_, 0)) : "";
    fail("the emulator {}", failure.empty() ? "has stopped" : failure);
  }

  int socket_ = -1;
  pid_t process_ = 0;
};

class Emulator final : public Environments {
 public:
  explicit Emulator(const std::vector<std::string>& command, const std::string& name) : child_(command) {
    std::istringstream greeting(child_.read_line());
    std::string kind;
    greeting >> kind;
    if (kind == "games") fail_unknown("Atari game", name, {std::istream_iterator<std::string>(greeting), {}});
    require(kind == "actions" && greeting >> actions_ && actions_ > 0,
            "the emulator's greeting makes no sense");
  }

  int64_t actions() const { return actions_; }

  void start(std::span<uint8_t> screens) override { child_.read(screens); }

  void step(std::span<const int32_t> actions, const Outcome& outcome) override {
    child_.write(actions);
    child_.read(outcome.screens);
    child_.read(outcome.rewards);
    child_.read(outcome.ended);
  }

 private:
  Child child_;
  int64_t actions_ = 0;
};

}  // namespace

Game emulated_game(std::vector<std::string> command, const std::string& name) {
  const auto open = [command = std::move(command), name](int64_t count, Random random, int threads) {
    // The emulator's seeds are 32-bit, and count up from this one.
    constexpr int64_t kSeeds = 1 << 30;
    std::vector<std::string> words = command;
    words.insert(words.end(), {name, std::to_string(count), std::to_string(random.below(0, kSeeds)),
                               std::to_string(threads)});
    return std::make_unique<Emulator>(words, name);
  };
  return {.actions = open(1, Random(0), 1)->actions(),
          .note = fmt::format("Atari's {}, in the Arcade Learning Environment. A step is four frames.", name),
          .open = open};
}

}  // namespace tally
