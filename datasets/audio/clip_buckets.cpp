#include "datasets/audio/clip_buckets.h"

#include <algorithm>
#include <limits>

#include "datasets/shuffle.h"

namespace tally {
namespace {

/// Where buckets may start and end among the sorted clips: at whole batches, but never between equals, so
/// that those can meet in a batch.
std::vector<int64_t> candidate_edges(const std::vector<const Clip*>& sorted, int64_t batch_size) {
  // The search takes their square.
  constexpr int64_t kMostCandidates = 512;
  const int64_t count = std::ssize(sorted);
  const int64_t stride = round_up(ceil_div(count, kMostCandidates), batch_size);
  std::vector<int64_t> edges{0};
  while (edges.back() < count) {
    const int64_t frames = sorted[std::min(edges.back() + stride, count) - 1]->frames();
    edges.push_back(std::ranges::upper_bound(sorted, frames, {}, &Clip::frames) - sorted.begin());
  }
  return edges;
}

/// Dynamic programming: after n rounds, best[i] is the cheapest way to end at candidate i with at most n
/// buckets.
std::vector<int64_t> cheapest_edges(const std::vector<const Clip*>& sorted, int64_t batch_size,
                                    int64_t most) {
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
        const int64_t cost = best[first].cost + (end - candidates[first]) * sorted[end - 1]->frames();
        if (cost >= best[last].cost) continue;
        best[last] = {cost, best[first].edges};
        best[last].edges.push_back(end);
      }
    }
  }
  return best.back().edges;
}

}  // namespace

ClipBuckets::ClipBuckets(const Clips& clips, int64_t batch_size, int64_t most) : batch_size_(batch_size) {
  for (const Clip& clip : clips) sorted_.push_back(&clip);
  std::ranges::stable_sort(sorted_, {}, &Clip::frames);
  edges_ = cheapest_edges(sorted_, batch_size, most);
  ClipBucket shape{1, 1};
  for (size_t bucket = 0; bucket + 1 < edges_.size(); ++bucket) {
    for (int64_t place = edges_[bucket]; place < edges_[bucket + 1]; ++place) {
      shape = {std::max(shape.frames, sorted_[place]->frames()),
               std::max<int64_t>(shape.characters, std::ssize(sorted_[place]->text))};
    }
    shapes_.push_back(shape);
  }
}

ClipBuckets::Members ClipBuckets::batch(Random random, int64_t index) const {
  const int64_t first = shuffled(random.fork("batches"), index, batches()) * batch_size_;
  Members members{};
  for (int64_t place = first; place < std::min(first + batch_size_, edges_.back()); ++place) {
    const int64_t bucket = std::ranges::upper_bound(edges_, place) - edges_.begin() - 1;
    const int64_t start = edges_[bucket];
    members.clips.push_back(
        sorted_[start + shuffled(random.fork(bucket), place - start, edges_[bucket + 1] - start)]);
    members.shape = shapes_[bucket];
  }
  return members;
}

}  // namespace tally
