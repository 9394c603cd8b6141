#include "datasets/environments/emulator.h"

#include <iterator>
#include <sstream>

#include "engine/core/child.h"
#include "engine/core/error.h"

namespace tally {
namespace {

class Emulator final : public Environments {
 public:
  explicit Emulator(const std::vector<std::string>& command, const std::string& name) : child_(command) {
    const std::optional<std::string> line = child_.read_line();
    require_running(line.has_value());
    std::istringstream greeting(*line);
    std::string kind;
    greeting >> kind;
    if (kind == "games") fail_unknown("Atari game", name, {std::istream_iterator<std::string>(greeting), {}});
    require(kind == "actions" && greeting >> actions_ && actions_ > 0,
            "the emulator's greeting makes no sense");
  }

  int64_t actions() const { return actions_; }

  void start(std::span<uint8_t> screens) override { read(screens); }

  void step(std::span<const int32_t> actions, const Outcome& outcome) override {
    require_running(child_.write(std::as_bytes(actions)));
    read(outcome.screens);
    read(outcome.rewards);
    read(outcome.ended);
  }

 private:
  template <class Element>
  void read(std::span<Element> values) {
    require_running(child_.read(std::as_writable_bytes(values)));
  }

  /// The socket fails only when the child has closed it, which it does by ending.
  void require_running(bool answered) {
    if (answered) return;
    const std::string failure = child_.wait().failure;
    fail("the emulator {}", failure.empty() ? "has stopped" : failure);
  }

  Child child_;
  int64_t actions_ = 0;
};

}  // namespace

Game emulated_game(std::vector<std::string> command, const std::string& name) {
  const auto open = [command = std::move(command), name](Copies copies, Random random, int threads) {
    // The emulator's seeds are 32-bit, and count up from this one.
    constexpr int64_t kSeeds = 1 << 30;
    std::vector<std::string> words = command;
    words.insert(words.end(),
                 {name, std::to_string(copies.count), std::to_string(random.below(0, kSeeds) + copies.first),
                  std::to_string(threads)});
    return std::make_unique<Emulator>(words, name);
  };
  return {.actions = open({1}, Random(0), 1)->actions(),
          .note = fmt::format("Atari's {}, in the Arcade Learning Environment. A step is four frames.", name),
          .open = open};
}

}  // namespace tally
