// What a graph may hold. Past these a model is refused before anything of that size is allocated.
#pragma once

#include <cstdint>

#include "core/shape.hpp"

namespace tilewright {

// The fuzz targets allow less work and memory, so that an input which reaches a limit is still a quick one.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
inline constexpr int kAllowanceDivisor = 256;
#else
inline constexpr int kAllowanceDivisor = 1;
#endif

/// Kernels index with 32 bits.
inline constexpr int64_t kMaxTensorElements = (int64_t{1} << 31) - 1;
inline constexpr int kMaxTensorRank = 16;
inline constexpr int kMaxGraphNodes = 250'000 / kAllowanceDivisor;
/// Constants too, those that folding leaves behind among them.
inline constexpr int kMaxGraphValues = 4 * kMaxGraphNodes;
/// Named inputs, and named outputs.
inline constexpr int kMaxGraphPorts = 10'000;
/// Branches, loop bodies and functions inside one another.
inline constexpr int kMaxGraphDepth = 32;
/// Tables of indices and weights, and sparse tensors made dense: one of them, and all of them together. A
/// few bytes of a file can ask for these.
inline constexpr int64_t kMaxTableEntries = (int64_t{1} << 24) / kAllowanceDivisor;
inline constexpr int64_t kMaxTableBytes = (int64_t{512} << 20) / kAllowanceDivisor;

/// Throws InputError for a shape past the limits, or with a negative extent other than kDynamic.
void check_limits(const Shape& shape);
/// The same at the upper ends of its ranges.
void check_limits(const TensorType& type);

/// These throw InputError past their limits. Call them before the work or the memory is spent.
void check_node_count(size_t count);
void check_table_entries(double count);

}  // namespace tilewright
