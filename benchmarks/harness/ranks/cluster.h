#pragma once

#include "benchmarks/harness/configuration.h"

namespace tally {

/// This process among those that were started with it: its device, its share of the machine, and its
/// communicator. Alone, it is the device and no more.
class Cluster {
 public:
  /// Meets the other ranks, if there are any.
  explicit Cluster(Configuration configuration);

  Ranks& ranks() const { return *configuration_.ranks; }
  /// Completed by `open`.
  const Configuration& configuration() const { return configuration_; }
  Device& open();

  /// Call it once the work has ended. Gives whether this rank is the one to report: the first if all ended
  /// alike, else the one that failed, which must then `abort`.
  bool settle(bool failed);
  bool failed_alone() const { return failed_alone_; }

 private:
  /// Gives how many ranks share the machine.
  int take_share_of_cores();
  int ranks_before_on_these_gpus() const;

  Configuration configuration_;
  std::unique_ptr<Ranks> joined_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Communicator> communicator_;
  bool failed_alone_ = false;
};

/// The cores of one of `sharers` ranks that may all use `allowed`. Where there are too few, all of them.
std::vector<int> share_of_cores(const std::vector<int>& allowed, int place, int sharers);

/// Such as "2 nodes x 4", or "3 nodes x 2 to 4".
std::string describe_topology(const std::vector<std::string>& hosts);

}  // namespace tally
