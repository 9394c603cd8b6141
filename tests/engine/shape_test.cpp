#include "engine/core/shape.h"

#include <gtest/gtest.h>

#include "engine/core/error.h"

namespace tally {
namespace {

TEST(Shape, BroadcastsFromTheLastAxis) {
  EXPECT_EQ(broadcast_shapes({7, 1, 5}, {3, 1}), (Shape{7, 3, 5}));
  EXPECT_THROW(broadcast_shapes({2, 3}, {2}), Error);
}

TEST(Shape, RefusesACountThatWouldOverflow) {
  EXPECT_THROW(element_count({int64_t{1} << 40, int64_t{1} << 40}), OutOfMemory);
}

}  // namespace
}  // namespace tally
