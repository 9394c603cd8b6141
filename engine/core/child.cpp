#include "engine/core/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "engine/core/error.h"
#include "engine/core/stopwatch.h"

namespace tally {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index) pointers[index] = words[index].data();
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  for (const std::string& change : changes) {
    std::erase_if(all, [&](const std::string& entry) {
      return entry.starts_with(change.substr(0, change.find('=') + 1));
    });
    all.push_back(change);
  }
  return all;
}

/// Runs between fork and exec, so it allocates nothing. Returns only on failure.
void become(char* const* command, char* const* environment, int socket, const ChildOptions& options) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (options.own_group) setpgid(0, 0);
  if (options.log) {
    const int log = open(options.log->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (dup2(log, STDERR_FILENO) < 0) return;
  }
  dup2(socket, STDIN_FILENO);
  if (options.output != ChildOptions::Output::inherited) {
    dup2(options.output == ChildOptions::Output::to_parent ? socket : STDERR_FILENO, STDOUT_FILENO);
  }
  execvpe(command[0], command, environment);
}

/// Neither end passes to other children, which would keep this one from seeing it close.
std::array<int, 2> connected_sockets() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot connect to another program: {}", std::strerror(errno));
  }
  return ends;
}

}  // namespace

Child::Child(std::vector<std::string> command, const ChildOptions& options) : own_group_(options.own_group) {
  std::vector<std::string> environment = environment_with(options.environment);
  const std::vector<char*> words = null_terminated(command);
  const std::vector<char*> variables = null_terminated(environment);
  const auto [ours, theirs] = connected_sockets();
  // A successful exec closes this one in silence.
  const auto [listener, reporter] = connected_sockets();
  process_ = fork();
  int error = errno;
  if (process_ == 0) {
    become(words.data(), variables.data(), theirs, options);
    error = errno;
    send(reporter, &error, sizeof(error), 0);
    _exit(1);
  }
  close(theirs);
  close(reporter);
  const bool started = process_ > 0 && TEMP_FAILURE_RETRY(recv(listener, &error, sizeof(error), 0)) == 0;
  close(listener);
  socket_ = ours;
  if (started) return;
  close(socket_);
  if (process_ > 0) wait();
  fail("cannot run {}: {}", command[0], std::strerror(error));
}

Child::~Child() {
  close(socket_);
  send_signal(SIGKILL);
  reap(0);
}

bool Child::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent <= 0) return false;
    bytes = bytes.subspan(sent);
  }
  return true;
}

bool Child::read(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t received = TEMP_FAILURE_RETRY(recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL));
    if (received <= 0) return false;
    bytes = bytes.subspan(received);
  }
  return true;
}

std::optional<std::string> Child::read_line() const {
  std::string line;
  for (char letter = 0; read(std::as_writable_bytes(std::span(&letter, 1))); line += letter) {
    if (letter == '\n') return line;
  }
  return std::nullopt;
}

std::string Child::read_rest() const {
  shutdown(socket_, SHUT_WR);
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t bytes = 0; (bytes = TEMP_FAILURE_RETRY(recv(socket_, piece.data(), piece.size(), 0))) > 0;) {
    text.append(piece.data(), bytes);
  }
  return text;
}

void Child::send_signal(int signal) const {
  if (!ending_) kill(own_group_ ? -process_ : process_, signal);
}

void Child::reap(int flags) {
  int status = 0;
  const pid_t ended = ending_ ? 0 : TEMP_FAILURE_RETRY(waitpid(process_, &status, flags));
  if (ended == 0) return;
  if (ended < 0) {
    ending_ = {-1, fmt::format("was lost track of: {}", std::strerror(errno))};
  } else if (WIFSIGNALED(status)) {
    ending_ = {-1, fmt::format("was ended: {}", strsignal(WTERMSIG(status)))};
  } else {
    status = WEXITSTATUS(status);
    ending_ = {status, status == 0 ? "" : fmt::format("failed with exit status {}", status)};
  }
}

Ending Child::wait() {
  reap(0);
  return *ending_;
}

std::optional<Ending> Child::wait_for(double seconds) {
  const Stopwatch waiting;
  for (reap(WNOHANG); !ending_ && waiting.seconds() < seconds; reap(WNOHANG)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return ending_;
}

}  // namespace tally
