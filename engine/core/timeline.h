#pragma once

#include <cstddef>
#include <vector>

// What the host's threads are doing, for traces.

namespace tally {

/// Seconds since the program started.
double program_seconds();

/// Notes, while a Timeline lives, that this thread spent the object's life on something.
class Activity {
 public:
  struct Record {
    /// The thread's role, such as "loader", and what it did.
    const char *role, *name;
    int thread;
    double start, end;
  };

  /// Both texts must live as long as the program.
  Activity(const char* role, const char* name) : role_(role), name_(name) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

 private:
  const char *role_, *name_;
  double start_ = program_seconds();
};

/// One at a time.
class Timeline {
 public:
  /// Keeps the latest `most` activities.
  explicit Timeline(size_t most);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  std::vector<Activity::Record> records() const;
};

}  // namespace tally
