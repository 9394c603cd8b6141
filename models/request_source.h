#pragma once

#include "datasets/batch.h"

namespace tally {

/// A Workload whose inference another framework can repeat.
class RequestSource {
 public:
  virtual ~RequestSource() = default;

  /// The samples of a request of the planned Inference, and under "answers" its own, a row for each item.
  virtual Batch answered_request(int64_t index) = 0;
};

}  // namespace tally
