#include "datasets/detection/average_precision.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "engine/core/error.h"

namespace tally {
namespace {

constexpr double kLeastOverlap = 0.5;
constexpr int64_t kRecallSteps = 10;

double intersection_over_union(const Rectangle& a, const Rectangle& b) {
  const Rectangle both{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                       std::min(a.bottom, b.bottom)};
  if (both.width() <= 0 || both.height() <= 0) return 0;
  const double shared = both.width() * both.height();
  return shared / (a.width() * a.height() + b.width() * b.height() - shared);
}

/// The object of the detection's class that it overlaps most, if that is enough.
const VocObject* object_found(const Detection& detection, const VocImage& image) {
  const VocObject* nearest = nullptr;
  double largest = 0;
  for (const VocObject& object : image.objects) {
    const double overlap =
        object.label == detection.label ? intersection_over_union(detection.box, object.box) : 0;
    if (overlap <= largest) continue;
    largest = overlap;
    nearest = &object;
  }
  return largest >= kLeastOverlap ? nearest : nullptr;
}

struct Claim {
  double score;
  const VocObject* object;
};

double average_precision(std::vector<Claim> claims, int64_t objects) {
  std::ranges::stable_sort(claims, std::greater{}, &Claim::score);
  std::array<double, kRecallSteps + 1> best{};
  std::set<const VocObject*> found;
  double made = 0;
  for (const Claim& claim : claims) {
    if (claim.object != nullptr) found.insert(claim.object);
    const double precision = static_cast<double>(found.size()) / ++made;
    for (int64_t step = 0; step * objects <= std::ssize(found) * kRecallSteps; ++step)
      best.at(step) = std::max(best.at(step), precision);
  }
  return std::reduce(best.begin(), best.end()) / best.size();
}

}  // namespace

double mean_average_precision(std::span<const VocImage> images,
                              std::span<const std::vector<Detection>> detections) {
  require(images.size() == detections.size(), "{} images have {} lists of detections", images.size(),
          detections.size());
  std::map<int32_t, int64_t> objects;
  std::map<int32_t, std::vector<Claim>> claims;
  for (size_t index = 0; index < images.size(); ++index) {
    for (const VocObject& object : images[index].objects) {
      if (!object.difficult) ++objects[object.label];
    }
    for (const Detection& detection : detections[index]) {
      const VocObject* object = object_found(detection, images[index]);
      if (object == nullptr || !object->difficult)
        claims[detection.label].push_back({detection.score, object});
    }
  }
  require(!objects.empty(), "the images have no object to find");
  double total = 0;
  for (const auto& [label, count] : objects) total += average_precision(std::move(claims[label]), count);
  return total / static_cast<double>(objects.size());
}

}  // namespace tally
