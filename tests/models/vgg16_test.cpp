#include "benchmarks/harness/session.h"
#include "engine/runtime/backends.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

/// Its last maps are 2x2, so the adaptive pooling has bins of one pixel and of two.
TEST_P(AgainstPytorch, Vgg16) {
  expect_match({.model = "vgg16", .settings = {"width=4", "image_size=64", "classes=7"}, .batch_size = 2});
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
