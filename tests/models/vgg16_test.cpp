#include "benchmarks/harness/session.h"
#include "engine/runtime/backends.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

/// Its last maps are 2x2 or 3x3, so the adaptive pooling has bins of one pixel and of two.
TEST_P(AgainstPytorch, Vgg16) {
  // In fp32 one flipped ReLU is a miss, so it gets few. In bf16 many flip, and must average out.
  const bool fp32 = std::get<1>(GetParam()) == "fp32";
  expect_match({.model = "vgg16",
                .settings = {"width=4", fp32 ? "image_size=64" : "image_size=96", "classes=7"},
                .batch_size = fp32 ? 2 : 4});
}

TEST(Vgg16, HasTorchvisionsParameterCount) {
  const auto device = open_device("cpu");
  for (const std::string size : {"image_size=224", "image_size=64"}) {
    const Session session(*device, {.model = "vgg16", .settings = {size}, .batch_size = 1});
    EXPECT_EQ(session.workload().parameters().parameter_count(), 138'357'544);
  }
}

}  // namespace
}  // namespace tally::test
