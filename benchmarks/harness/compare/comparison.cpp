#include "benchmarks/harness/compare/comparison.h"

#include <csignal>
#include <sstream>

#include "benchmarks/harness/compare/turns.h"
#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/saved_results.h"
#include "benchmarks/harness/scratch.h"
#include "engine/core/child.h"

namespace tally {
namespace {

Estimate throughput_of(const Json& result, const std::string& name) {
  const std::optional<double> value = number_at(result, "/throughput/value");
  require(value > 0, "{} has no throughput; its status is {}", name, field(result, "/status").dump());
  const std::optional<double> low = number_at(result, "/throughput/low"),
                              high = number_at(result, "/throughput/high");
  return {*value, low > 0 && high ? std::optional(Interval{*low, *high}) : std::nullopt};
}

void require_same_unit(const Json& a, const Json& b) {
  const Json first = field(a, "/throughput/unit"), second = field(b, "/throughput/unit");
  require<UsageError>(first == second, "A counts {} and B {}, which do not compare", first.dump(),
                      second.dump());
}

/// A benchmark in another process. One that does not take turns (PyTorch, several ranks, an older build) runs
/// whole, and its one figure stands for each of the round's turns.
class BenchmarkProcess final : public Contender {
 public:
  BenchmarkProcess(std::string name, std::vector<std::string> command, bool takes_turns)
      : name_(std::move(name)), command_(std::move(command)), takes_turns_(takes_turns) {
    command_.insert(command_.end(), {"--json", "-"});
  }

  void begin_round() override {
    ChildOptions options{.output = ChildOptions::Output::to_parent, .log = log_.path(), .own_group = true};
    if (takes_turns_) options.environment.push_back(fmt::format("{}=1", kTurnsVariable));
    process_.emplace(command_, options);
    const std::string first = process_->read_line().value_or("");
    if (first == kReadyLine) return process_->send_signal(SIGSTOP);
    collect(first);
  }

  TimedStep take_turn(double seconds) override {
    if (!process_) return {seconds, seconds * throughput_of(result_, name_).value};
    // Stopped between turns, so that its loaders and spinning threads neither disturb the other nor get
    // ahead.
    process_->send_signal(SIGCONT);
    const std::string request = fmt::format("{}\n", seconds);
    process_->write(std::as_bytes(std::span(request)));
    const std::string answer = process_->read_line().value_or("");
    TimedStep turn;
    if (!(std::istringstream(answer) >> turn.units >> turn.seconds)) {
      collect(answer);
      fail("{} ended before its turn", name_);
    }
    process_->send_signal(SIGSTOP);
    return turn;
  }

  /// Of the last round.
  const Json& result() {
    if (process_) collect("");
    return result_;
  }

 private:
  void collect(const std::string& read_so_far) {
    process_->send_signal(SIGCONT);
    result_ = Json::parse(read_so_far + process_->read_rest(), nullptr, false);
    const auto [status, failure] = process_->wait();
    process_.reset();
    const std::string reason = last_message(log_.path()).value_or(failure);
    require<UsageError>(status != 2, "{}: {}", name_, reason);
    require(status == 0 && result_.is_object(), "{}: {}", name_, status == 0 ? "it gave no result" : reason);
  }

  std::string name_;
  std::vector<std::string> command_;
  bool takes_turns_;
  MemoryFile log_;
  std::optional<Child> process_;
  Json result_;
};

}  // namespace

Comparison compare_commands(const std::vector<std::string>& a, const std::vector<std::string>& b, int rounds,
                            bool one_at_a_time) {
  BenchmarkProcess first("A", a, !one_at_a_time);
  BenchmarkProcess second("B", b, !one_at_a_time);
  Progress progress("Comparing", rounds);
  progress.show(0, "rounds");
  Comparison comparison{
      compare_in_turns(first, second, rounds, [&](int done) { progress.show(done, "rounds"); }), rounds,
      first.result(), second.result()};
  require_same_unit(comparison.a, comparison.b);
  return comparison;
}

Comparison compare_saved(const std::filesystem::path& a, const std::filesystem::path& b) {
  const Json first = read_result(a), second = read_result(b);
  const Estimate of_first = throughput_of(first, a);
  const Ratio ratio = compare_estimates(of_first, throughput_of(second, b));
  require_same_unit(first, second);
  return {ratio, 0, first, second};
}

}  // namespace tally
