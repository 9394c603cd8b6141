#include "datasets/image/image_batches.h"

#include <set>

#include "datasets/image/image_file.h"
#include "tests/datasets/image/fixtures.h"

namespace tally::test {
namespace {

/// Eleven images, each in a class of its own, so that a label says which it is.
class ImageBatches : public testing::Test {
 protected:
  ImageBatches() {
    for (int number = 0; number < 11; ++number) {
      write_png(folder_ / fmt::format("{:02}/image.png", number), noise_image({20 + number, 24}, number));
    }
    images_ = read_labelled_images(folder_.path()).train;
  }

  using Sample = std::pair<int32_t, std::vector<uint8_t>>;

  std::vector<Sample> two_epochs(int64_t batch_size, uint64_t seed, int threads) const {
    TrainingImageBatches batches(images_,
                                 {batch_size, ImageTransform::random_resized_crop(8), seed, threads});
    std::vector<Sample> samples;
    for (int64_t step = 0; step < 2 * batches.steps_per_epoch(); ++step) {
      const Batch batch = batches.next();
      EXPECT_EQ(batch.epoch, step / batches.steps_per_epoch());
      append(batch, samples);
    }
    return samples;
  }

  static void append(const Batch& batch, std::vector<Sample>& samples) {
    const auto pixels = batch.tensors.at("images").elements<uint8_t>();
    constexpr int64_t kBytes = 8 * 8 * 3;
    for (int64_t row = 0; row < static_cast<int64_t>(batch.units); ++row) {
      samples.emplace_back(batch.tensors.at("labels").elements<int32_t>()[row],
                           std::vector(pixels.begin() + row * kBytes, pixels.begin() + (row + 1) * kBytes));
    }
  }

  const ScratchFolder folder_;
  std::shared_ptr<const ImageSet> images_;
};

TEST_F(ImageBatches, DependOnTheSeedAndNeverOnThreadsOrBatchSize) {
  const std::vector<Sample> samples = two_epochs(5, 1, 1);
  EXPECT_TRUE(two_epochs(5, 1, 4) == samples);
  EXPECT_TRUE(two_epochs(2, 1, 3) == samples);
  EXPECT_FALSE(two_epochs(5, 2, 1) == samples);
}

TEST_F(ImageBatches, EachEpochHasItsOwnOrderAndAugmentation) {
  const std::vector<Sample> samples = two_epochs(5, 1, 2);
  ASSERT_EQ(samples.size(), 20);
  EXPECT_EQ(std::set(samples.begin(), samples.end()).size(), 20);
  std::vector<std::vector<int32_t>> orders(2);
  for (size_t place = 0; place < samples.size(); ++place) orders[place / 10].push_back(samples[place].first);
  EXPECT_NE(orders[0], orders[1]);
  for (const auto& order : orders) EXPECT_EQ(std::set(order.begin(), order.end()).size(), 10);
}

TEST_F(ImageBatches, EvaluationCountsEveryImageOnce) {
  EvaluationImageBatches batches(images_, {5, ImageTransform::center_crop(8, 10)});
  std::vector<Sample> samples;
  while (!batches.done()) {
    const Batch batch = batches.next();
    EXPECT_EQ(batch.tensors.at("images").type.count(), 5 * 8 * 8 * 3);
    append(batch, samples);
  }
  ASSERT_EQ(samples.size(), 11);
  for (int32_t number = 0; number < 11; ++number) {
    Image expected({8, 8});
    ImageTransform::center_crop(8, 10).apply(noise_image({20 + number, 24}, number), Random(0),
                                             expected.pixels);
    EXPECT_EQ(samples[number], Sample(number, expected.pixels));
  }
}

TEST_F(ImageBatches, SayWhatIsWrong) {
  EXPECT_TRUE(refuses_with([&] { two_epochs(12, 1, 1); }, {"11 training images", "12"}));
  EXPECT_TRUE(refuses_with([&] { EvaluationImageBatches(images_, {1, ImageTransform::center_crop(9, 8)}); },
                           {"crop of 9"}));
  const std::filesystem::path spoilt = folder_.write("03/image.png", "\x89PNG");
  EXPECT_TRUE(fails_with([&] { two_epochs(11, 1, 2); }, {spoilt}));
}

}  // namespace
}  // namespace tally::test
