// What a graph may hold. Past these a model is refused before anything of that size is allocated.
#pragma once

#include <cstdint>

#include "core/shape.hpp"

namespace tilewright {

/// Kernels index with 32 bits.
inline constexpr int64_t kMaxTensorElements = (int64_t{1} << 31) - 1;
inline constexpr int kMaxTensorRank = 16;
inline constexpr int kMaxGraphNodes = 250'000;
/// Branches, loop bodies and functions inside one another.
inline constexpr int kMaxGraphDepth = 32;

/// Throws InputError for a shape past the limits, or with a negative extent other than kDynamic.
void check_limits(const Shape& shape);

}  // namespace tilewright
