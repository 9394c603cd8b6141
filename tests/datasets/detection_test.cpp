#include <set>

#include "datasets/detection/average_precision.h"
#include "datasets/detection/canvas.h"
#include "tests/support/support.h"

namespace tally {
namespace {

constexpr Rectangle kFirst{0, 0, 10, 10}, kSecond{20, 0, 30, 10}, kThird{40, 0, 50, 10},
    kNowhere{70, 70, 80, 80};

double score_of(const std::vector<VocObject>& objects, const std::vector<Detection>& detections) {
  return mean_average_precision(std::vector<VocImage>{{.objects = objects}},
                                std::vector<std::vector<Detection>>{detections});
}

TEST(AveragePrecision, TakesTheBestPrecisionAtOrPastEachOfElevenRecalls) {
  // Hit, miss, hit: precision 1 up to a recall of 1/3, and 2/3 up to 2/3.
  EXPECT_DOUBLE_EQ(
      score_of({{kFirst}, {kSecond}, {kThird}}, {{kSecond, 0, 0.7}, {kFirst, 0, 0.9}, {kNowhere, 0, 0.8}}),
      (4 * 1.0 + 3 * 2.0 / 3) / 11);
  EXPECT_EQ(score_of({{kFirst}}, {{kFirst, 0, 0.1}}), 1);
  EXPECT_EQ(score_of({{kFirst}}, {}), 0);
}

TEST(AveragePrecision, CountsASecondDetectionOfAnObjectAsAMiss) {
  EXPECT_DOUBLE_EQ(score_of({{kFirst}, {kSecond}}, {{kFirst, 0, 0.9}, {kFirst, 0, 0.8}, {kSecond, 0, 0.7}}),
                   (6 * 1.0 + 5 * 2.0 / 3) / 11);
}

TEST(AveragePrecision, NeedsHalfAnOverlapAndTheRightClass) {
  EXPECT_EQ(score_of({{kFirst}}, {{{0, 0, 10, 5}, 0, 1}}), 1);
  EXPECT_EQ(score_of({{kFirst}}, {{{0, 0, 10, 4.99}, 0, 1}}), 0);
  EXPECT_EQ(score_of({{kFirst, 0}, {kSecond, 1}}, {{kFirst, 1, 1}, {kFirst, 0, 1}}), 0.5);
}

TEST(AveragePrecision, IgnoresDifficultObjectsFoundOrNot) {
  const std::vector<VocObject> objects{{kFirst}, {kSecond, 0, true}, {kThird, 1, true}};
  EXPECT_EQ(score_of(objects, {{kSecond, 0, 0.9}, {kSecond, 0, 0.8}, {kFirst, 0, 0.7}}), 1);
  EXPECT_EQ(score_of(objects, {{kFirst, 0, 0.7}}), 1);
  EXPECT_TRUE(test::fails_with([] { score_of({{kFirst, 0, true}}, {}); }, {"no object"}));
}

TEST(CanvasRule, FitsEveryShapeOnOneOfFourCanvases) {
  constexpr CanvasRule kRule{600, 1000, 2};
  EXPECT_EQ(kRule.resized({500, 375}), (ImageSize{800, 600}));
  EXPECT_EQ(kRule.canvas({500, 375}), (ImageSize{800, 600}));
  EXPECT_EQ(kRule.resized({333, 500}), (ImageSize{600, 901}));
  EXPECT_EQ(kRule.canvas({333, 500}), (ImageSize{600, 1000}));
  EXPECT_EQ(kRule.resized({9000, 1}), (ImageSize{1000, 1}));

  std::set<std::pair<int64_t, int64_t>> canvases;
  for (int64_t width = 1; width < 3000; width += 37) {
    for (int64_t height = 1; height < 3000; height += 41) {
      const ImageSize size = kRule.resized({width, height});
      const ImageSize canvas = kRule.canvas({width, height});
      EXPECT_TRUE(size.width <= canvas.width && size.height <= canvas.height) << width << " by " << height;
      canvases.emplace(canvas.width, canvas.height);
    }
  }
  EXPECT_EQ(canvases.size(), 4);
}

}  // namespace
}  // namespace tally
