// Each primitive's shape rule, which also validates its attributes.
#pragma once

#include <span>
#include <vector>

#include "ops/primitives.hpp"

namespace tilewright {

/// The types of a primitive's outputs. Attributes or inputs that do not fit are an InputError.
/// Whatever only a run can show of live extents is added to `rules`. Of two that must be equal, the result
/// has the left one.
std::vector<TensorType> infer_types(const Op& op, std::span<const TensorType> inputs,
                                    std::vector<SizeRule>* rules = nullptr);

/// NumPy's broadcasting. A kDynamic extent is assumed to fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Only a fixed extent of 1 broadcasts: a live one must equal what it meets.
Sizes broadcast_sizes(const Sizes& a, const Sizes& b, std::vector<SizeRule>* rules = nullptr);

/// Whether a tensor of type `actual` is one of those that `declared`, with its kDynamic extents, stands for.
bool conforms(const TensorType& actual, const TensorType& declared);

/// The narrowest type to which both conform. Different dtypes or ranks are an InputError.
TensorType common_type(const TensorType& a, const TensorType& b);

struct AxisSlice {
  int64_t start = 0, step = 1, count = 0;
};

/// The elements that bounds select from an axis, where negative bounds count from the end and all are
/// clamped.
AxisSlice clamp_slice(int64_t extent, int64_t start, int64_t end, int64_t step);

struct LiveSlice {
  Size start;
  int64_t step = 1;
  Size count;
};

/// The same for sizes that may be live.
LiveSlice clamp_live_slice(const Size& extent, const Size& start, const Size& end, int64_t step);

}  // namespace tilewright
