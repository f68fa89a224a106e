#include "core/metrics.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace tilewright {
namespace {

using testing::HasSubstr;

Tensor floats(const std::vector<float>& values) { return Tensor::from<float>({std::ssize(values)}, values); }

TEST(Compare, DividesByTheLargestExpectedValue) {
  const Comparison off = compare(floats({100, 1.5}), floats({100, 1}));
  EXPECT_DOUBLE_EQ(off.error, 0.005);
  EXPECT_THAT(off.problem, HasSubstr("element [1] is 1.5, expected 1"));
  EXPECT_TRUE(compare(floats({100, 1.005}), floats({100, 1})).passed());
  EXPECT_TRUE(compare(floats({}), floats({})).passed());
  EXPECT_FALSE(compare(floats({1e-9}), floats({0})).passed());
}

TEST(Compare, OneLargeValueHidesNothingElementByElement) {
  EXPECT_TRUE(compare(floats({1e30, 7}), floats({1e30, 1})).passed());
  EXPECT_FALSE(compare(floats({1e30, 7}), floats({1e30, 1}), {.per_element = 1e-3}).passed());
}

TEST(Compare, WantsNanAndInfinityInTheirPlaces) {
  EXPECT_TRUE(compare(floats({NAN, -INFINITY, 1}), floats({NAN, -INFINITY, 1})).passed());
  EXPECT_FALSE(compare(floats({INFINITY}), floats({-INFINITY})).passed());
  EXPECT_FALSE(compare(floats({NAN}), floats({1})).passed());
  EXPECT_FALSE(compare(floats({1}), floats({NAN})).passed());
  EXPECT_FALSE(compare(floats({INFINITY, 2}), floats({INFINITY, 1})).passed());
}

TEST(Compare, IntegersMatchExactlyOrWithinSteps) {
  const Tensor large = Tensor::from<int64_t>({1}, {INT64_MAX}),
               next = Tensor::from<int64_t>({1}, {INT64_MAX - 1});
  EXPECT_FALSE(compare(large, next).passed());
  EXPECT_TRUE(compare(large, next, {.absolute = 1}).passed());
  EXPECT_FALSE(compare(large, Tensor::from<int64_t>({1}, {INT64_MIN}), {.absolute = 8}).passed());
}

TEST(Compare, NamesADifferentType) {
  EXPECT_EQ(compare(floats({1}), floats({1, 1})).problem, "it is float32[1], expected float32[2]");
}

}  // namespace
}  // namespace tilewright
