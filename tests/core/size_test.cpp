#include "core/size.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/error.hpp"

namespace tilewright {
namespace {

Size rows() { return Size(Symbol{"rows", 1, 9}); }
Size past() { return Size(Symbol{"past \"x\"", 0, 40}); }

TEST(Size, EqualSizesCompareEqual) {
  EXPECT_EQ(rows() * past() * 12 / (rows() * 4), past() * 3);
  EXPECT_EQ((rows() + past()) - past(), rows());
  EXPECT_EQ(((past() + 1) / 2 + 1) / 2, (past() + 3) / 4);
  EXPECT_EQ(min(rows(), 512), rows());
  EXPECT_EQ((past() % 4).most(), 3);
  EXPECT_EQ(to_string(rows() + past()), "1..49");
}

TEST(Size, WhatCannotBeKnownIsUnknown) {
  EXPECT_FALSE((Size(INT64_MAX) + 1).is_known());
  EXPECT_FALSE((rows() * Size::unknown()).is_known());
  EXPECT_THROW(rows().fixed(), InputError);
  EXPECT_THROW(Size::parse("1*("), InputError);
}

/// A random expression, with its value as plain integers give it.
std::pair<Size, int64_t> draw(std::mt19937& random, const SizeValues& values, int depth) {
  if (depth == 0) {
    const Size leaf = Sizes{rows(), past(), static_cast<int>(random() % 12) - 3}[random() % 3];
    return {leaf, leaf.evaluate(values)};
  }
  const auto [a, x] = draw(random, values, depth - 1);
  const auto [b, y] = draw(random, values, static_cast<int>(random() % depth));
  switch (random() % 6) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {max(a, b), std::max(x, y)};
    case 4: return {min(a, b), std::min(x, y)};
    default:
      return {a / max(b, 1), static_cast<int64_t>(std::floor(static_cast<double>(x) /
                                                             static_cast<double>(std::max<int64_t>(y, 1))))};
  }
}

TEST(Size, RandomArithmeticKeepsItsValueItsBoundsAndItsText) {
  std::seed_seq seed = {1};
  std::mt19937 random(seed);
  for (int trial = 0; trial < 3000; ++trial) {
    const SizeValues values = {{"rows", 1 + random() % 9}, {past().symbol()->name, random() % 41}};
    const auto [size, value] = draw(random, values, 3);
    ASSERT_EQ(size.evaluate(values), value) << size.text();
    ASSERT_LE(size.least(), value) << size.text();
    ASSERT_GE(size.most(), value) << size.text();
    ASSERT_EQ(Size::parse(size.text()), size);
  }
}

}  // namespace
}  // namespace tilewright
