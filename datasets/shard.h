#pragma once

#include "engine/core/shape.h"

namespace tally {

/// Which batches a rank trains on. Each step has one whole batch, which is what a single run would take, cut
/// into a part for each rank and each run that accumulates.
struct Shard {
  int64_t rank = 0, ranks = 1, accumulation = 1;
  /// Above 0 when a run resumes.
  int64_t first_step = 0;

  int64_t parts() const { return ranks * accumulation; }

  struct Place {
    int64_t step, part;
  };
  /// Of this rank's batches, counted from 0.
  Place place_of(int64_t batch) const {
    return {first_step + batch / accumulation, batch % accumulation * ranks + rank};
  }

  struct Rows {
    int64_t first, count;
    /// An epoch's last batch may have too few to go round. A part then borrows one, and counts for nothing.
    bool are_borrowed = false;
  };
  /// A part's even share of a whole batch of `count` samples.
  Rows rows_of(int64_t part, int64_t count) const {
    const int64_t first = ceil_div(count * part, parts());
    const int64_t end = ceil_div(count * (part + 1), parts());
    return first < end ? Rows{first, end - first} : Rows{0, 1, true};
  }
};

}  // namespace tally
