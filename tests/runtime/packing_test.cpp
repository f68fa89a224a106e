#include "runtime/packing.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace tilewright {
namespace {

TEST(Packing, ARunKeepsStepsOfOneColumnTogether) {
  // Each weight is 10 * k + column.
  const WeightMatrix matrix{Tensor::from<float>({3, 3}, {11, 12, 13, 21, 22, 23, 31, 32, 33}), {0}, 3, 1};
  WeightPacking packing{.depth = 3, .columns = 3, .block = 2, .padded_depth = 3, .steps = 4, .run = 2};
  EXPECT_THAT(pack(matrix, packing).to_doubles(),
              ::testing::ElementsAre(11, 21, 12, 22, 31, 0, 32, 0, 13, 23, 0, 0, 33, 0, 0, 0));
  EXPECT_TRUE(can_pack(matrix, packing));
  packing.run = 3;
  EXPECT_FALSE(can_pack(matrix, packing));
}

}  // namespace
}  // namespace tilewright
