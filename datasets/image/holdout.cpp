#include "datasets/image/holdout.h"

#include <algorithm>

#include "engine/core/error.h"
#include "engine/core/random.h"

namespace tally {

Holdout::Holdout(double share, uint64_t seed) : share_(share), seed_(seed) {
  require<UsageError>(share >= 0 && share < 1, "holdout must be at least 0 and under 1, not {}", share);
}

std::vector<std::string> Holdout::take_from(std::vector<std::string>& names) const {
  // 0.29 times 100 falls just short of 29.
  constexpr double kRounding = 1e-9;
  const auto count = static_cast<size_t>(share_ * static_cast<double>(names.size()) + kRounding);
  if (count == 0) return {};
  const auto hash = [random = Random(seed_)](const std::string& name) { return random.fork(name).bits(0); };
  std::vector<uint64_t> hashes(names.size());
  std::ranges::transform(names, hashes.begin(), hash);
  const auto first_kept = hashes.begin() + std::min(count, names.size() - 1);
  std::ranges::nth_element(hashes, first_kept);
  const auto taken = std::ranges::stable_partition(
      names, [&](const std::string& name) { return hash(name) >= *first_kept; });
  std::vector<std::string> held_out(std::move_iterator(taken.begin()), std::move_iterator(taken.end()));
  names.erase(taken.begin(), taken.end());
  return held_out;
}

std::string Holdout::note(int64_t held_out) const {
  if (scores_training_images()) return "nothing is held out: scores are those of the training images";
  if (held_out == 0) return fmt::format("too few images to hold out {:g}% for evaluation", share_ * 100);
  return fmt::format(
      "held out {} images ({:g}%, by a hash of their names) as both the valid and the test split", held_out,
      share_ * 100);
}

}  // namespace tally
