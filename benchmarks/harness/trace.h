#pragma once

#include "benchmarks/harness/session.h"
#include "engine/core/timeline.h"

namespace tally {

/// Gathers what `--trace` writes, in the Trace Event format: the latest activities of the host's threads, and
/// the first profiled runs. Both are bounded.
class Trace {
 public:
  /// All ranks make one at the same moment. It does nothing unless the configuration asks for a trace.
  explicit Trace(const Session& session);

  bool is_wanted() const { return timeline_.has_value(); }
  /// Takes in the runs that the profile is told of.
  void follow(Profile& profile);
  /// On the first rank, with the events of the first few.
  void write();

 private:
  void add_run(const Program& program, Profile::Spans spans);
  void add_memory(const Program& program, Profile::Spans spans);
  void add_span(int track, std::string_view name, TimeSpan span, const std::string& details = "{}");
  void name_track(int track, std::string_view name);

  const Session& session_;
  std::optional<Timeline> timeline_;
  double origin_ = 0;
  std::string events_;
  bool is_cut_ = false;
};

/// While it lives, the runtime's runs add to the profile.
class Profiling {
 public:
  Profiling(Runtime& runtime, Profile& profile) : runtime_(runtime) { runtime.profile = &profile; }
  Profiling(const Profiling&) = delete;
  Profiling& operator=(const Profiling&) = delete;
  ~Profiling() { runtime_.profile = nullptr; }

 private:
  Runtime& runtime_;
};

}  // namespace tally
