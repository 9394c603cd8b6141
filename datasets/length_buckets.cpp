#include "datasets/length_buckets.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "datasets/shuffle.h"

namespace tally {
namespace {

/// Where buckets may start and end among the sorted lengths: at whole batches, but never between equals, so
/// that those can meet in a batch.
std::vector<int64_t> candidate_edges(const std::vector<int64_t>& sorted, int64_t batch_size) {
  // The search takes their square.
  constexpr int64_t kMostCandidates = 512;
  const int64_t count = std::ssize(sorted);
  const int64_t stride = round_up(ceil_div(count, kMostCandidates), batch_size);
  std::vector<int64_t> edges{0};
  while (edges.back() < count) {
    const int64_t length = sorted[std::min(edges.back() + stride, count) - 1];
    edges.push_back(std::ranges::upper_bound(sorted, length) - sorted.begin());
  }
  return edges;
}

/// Dynamic programming: after n rounds, best[i] is the cheapest way to end at candidate i with at most n
/// buckets.
std::vector<int64_t> cheapest_edges(const std::vector<int64_t>& sorted, int64_t batch_size, int64_t most) {
  struct Chain {
    int64_t cost = std::numeric_limits<int64_t>::max() / 2;
    std::vector<int64_t> edges;
  };
  const std::vector<int64_t> candidates = candidate_edges(sorted, batch_size);
  std::vector<Chain> best(candidates.size());
  best[0] = {0, {0}};
  for (int64_t round = 0; round < most; ++round) {
    for (size_t last = candidates.size() - 1; last > 0; --last) {
      const int64_t end = candidates[last];
      for (size_t first = 0; first < last; ++first) {
        const int64_t cost = best[first].cost + (end - candidates[first]) * sorted[end - 1];
        if (cost >= best[last].cost) continue;
        best[last] = {cost, best[first].edges};
        best[last].edges.push_back(end);
      }
    }
  }
  return best.back().edges;
}

}  // namespace

LengthBuckets::LengthBuckets(const std::vector<int64_t>& lengths, int64_t batch_size, int64_t most)
    : batch_size_(batch_size), sorted_(lengths.size()) {
  std::ranges::iota(sorted_, 0);
  std::ranges::stable_sort(sorted_, {}, [&](int64_t sample) { return lengths[sample]; });
  std::vector<int64_t> rising = lengths;
  std::ranges::sort(rising);
  edges_ = cheapest_edges(rising, batch_size, most);
}

std::span<const int64_t> LengthBuckets::samples_of(int64_t bucket) const {
  return {sorted_.begin() + edges_[bucket], sorted_.begin() + edges_[bucket + 1]};
}

LengthBuckets::Members LengthBuckets::batch(Random random, int64_t index) const {
  const int64_t first = shuffled(random.fork("batches"), index, batches()) * batch_size_;
  Members members{};
  for (int64_t place = first; place < std::min(first + batch_size_, edges_.back()); ++place) {
    members.bucket = std::ranges::upper_bound(edges_, place) - edges_.begin() - 1;
    const std::span<const int64_t> own = samples_of(members.bucket);
    members.samples.push_back(
        own[shuffled(random.fork(members.bucket), place - edges_[members.bucket], std::ssize(own))]);
  }
  return members;
}

}  // namespace tally
