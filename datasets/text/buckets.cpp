#include "datasets/text/buckets.h"

#include <algorithm>
#include <limits>

#include "engine/core/shape.h"

namespace tally {
namespace {

/// The search takes the fourth power of the number of lengths that it tries for a side.
constexpr int64_t kMostLengths = 52;
/// A decoder step, with its attention and logits, costs about two encoder steps.
constexpr int64_t kTargetStepCost = 2;

/// The lengths that one side of a bucket may have: index 0 is no steps, and the last is the longest.
struct Axis {
  int64_t longest;
  int64_t stride = ceil_div(longest, kMostLengths);
  int64_t size = ceil_div(longest, stride) + 1;

  int64_t index_of(int64_t steps) const { return ceil_div(steps, stride); }
  int64_t steps_at(int64_t index) const { return std::min(index * stride, longest); }
};

/// The candidate buckets, row by row.
struct Grid {
  Axis source, target;

  int64_t size() const { return source.size * target.size; }
  int64_t cell_of(const Bucket& steps) const {
    return source.index_of(steps.source_steps) * target.size + target.index_of(steps.target_steps);
  }
  Bucket bucket_at(int64_t cell) const {
    return {source.steps_at(cell / target.size), target.steps_at(cell % target.size)};
  }
};

Grid make_grid(const Pairs& pairs) {
  Bucket longest{1, 1};
  for (int64_t index = 0; index < pairs.size(); ++index) {
    const Bucket steps = steps_of(pairs, index);
    longest = {std::max(longest.source_steps, steps.source_steps),
               std::max(longest.target_steps, steps.target_steps)};
  }
  return {{longest.source_steps}, {longest.target_steps}};
}

/// How many whole batches each cell could fill. The last cell takes the partial batch too.
std::vector<int64_t> count_batches(const Pairs& pairs, const Grid& grid, int64_t batch_size) {
  std::vector<int64_t> counts(grid.size());
  for (int64_t index = 0; index < pairs.size(); ++index) ++counts[grid.cell_of(steps_of(pairs, index))];
  for (int64_t cell = 0; cell < grid.size(); ++cell) {
    if (cell % grid.target.size > 0) counts[cell] += counts[cell - 1];
  }
  for (int64_t cell = grid.target.size; cell < grid.size(); ++cell)
    counts[cell] += counts[cell - grid.target.size];
  for (int64_t& count : counts) count /= batch_size;
  counts.back() = ceil_div(pairs.size(), batch_size);
  return counts;
}

}  // namespace

// Dynamic programming: after n rounds, cost[cell] is that of the cheapest chain of at most n buckets which
// ends at the cell. The empty cell 0 starts every chain.
std::vector<Bucket> choose_buckets(const Pairs& pairs, int64_t batch_size, int64_t most) {
  const Grid grid = make_grid(pairs);
  const std::vector<int64_t> batches = count_batches(pairs, grid, batch_size);
  std::vector<int64_t> cost(grid.size(), std::numeric_limits<int64_t>::max() / 2);
  cost[0] = 0;
  std::vector<std::vector<int64_t>> previous(most, std::vector<int64_t>(grid.size()));
  for (std::vector<int64_t>& links : previous) {
    // Backwards, so that the cells before this one still have the last round's costs.
    for (int64_t cell = grid.size() - 1; cell > 0; --cell) {
      const Bucket bucket = grid.bucket_at(cell);
      const int64_t batch_cost = bucket.source_steps + kTargetStepCost * bucket.target_steps;
      const int64_t columns = cell % grid.target.size + 1;
      links[cell] = cell;
      for (int64_t row = 0; row <= cell; row += grid.target.size) {
        for (int64_t before = row; before < row + columns; ++before) {
          const int64_t total = cost[before] + (batches[cell] - batches[before]) * batch_cost;
          if (total >= cost[cell]) continue;
          cost[cell] = total;
          links[cell] = before;
        }
      }
    }
  }

  std::vector<Bucket> buckets;
  int64_t cell = grid.size() - 1;
  for (const std::vector<int64_t>& links : previous | std::views::reverse) {
    if (batches[links[cell]] < batches[cell]) buckets.insert(buckets.begin(), grid.bucket_at(cell));
    cell = links[cell];
  }
  return buckets;
}

}  // namespace tally
