// The reference's loops, one function a primitive. They trust the shape rule, which `evaluate` applies first.
#pragma once

#include <span>
#include <vector>

#include "core/tensor.hpp"
#include "ops/primitives.hpp"

namespace tilewright::reference {

using Inputs = std::span<const Tensor>;
using Tensors = std::vector<Tensor>;

// elementwise.cpp
Tensor run(const ops::Unary& op, Inputs in, const TensorType& result);
Tensor run(const ops::Binary& op, Inputs in, const TensorType& result);
Tensor run(const ops::Select& op, Inputs in, const TensorType& result);
Tensor run(const ops::Cast& op, Inputs in, const TensorType& result);
Tensor run(const ops::Range& op, Inputs in, const TensorType& result);

// quantization.cpp
Tensor run(const ops::Dequantize& op, Inputs in, const TensorType& result);
Tensor run(const ops::Quantize& op, Inputs in, const TensorType& result);
Tensor run(const ops::Requantize& op, Inputs in, const TensorType& result);

// windows.cpp
Tensor run(const ops::Conv& op, Inputs in, const TensorType& result);
Tensor run(const ops::ConvTranspose& op, Inputs in, const TensorType& result);
Tensor run(const ops::MatMul& op, Inputs in, const TensorType& result);
Tensor run(const ops::Pool& op, Inputs in, const TensorType& result);

// rows.cpp
Tensor run(const ops::Reduce& op, Inputs in, const TensorType& result);
Tensor run(const ops::ArgReduce& op, Inputs in, const TensorType& result);
Tensor run(const ops::Softmax& op, Inputs in, const TensorType& result);
Tensor run(const ops::Normalize& op, Inputs in, const TensorType& result);
Tensor run(const ops::Resample& op, Inputs in, const TensorType& result);
Tensor run(const ops::Cumulate& op, Inputs in, const TensorType& result);
Tensors run(const ops::TopK& op, Inputs in, const TensorType& result);

// movement.cpp
Tensor run(const ops::Pad& op, Inputs in, const TensorType& result);
Tensor run(const ops::Slice& op, Inputs in, const TensorType& result);
Tensor run(const ops::Concat& op, Inputs in, const TensorType& result);
Tensor run(const ops::Transpose& op, Inputs in, const TensorType& result);
Tensor run(const ops::Reshape& op, Inputs in, const TensorType& result);
Tensor run(const ops::Broadcast& op, Inputs in, const TensorType& result);
Tensor run(const ops::ShapeOf& op, Inputs in, const TensorType& result);
Tensor run(const ops::Extents& op, Inputs in, const TensorType& result);
Tensor run(const ops::Positions& op, Inputs in, const TensorType& result);
Tensor run(const ops::DynamicReshape& op, Inputs in, const TensorType& result);
Tensor run(const ops::DynamicBroadcast& op, Inputs in, const TensorType& result);
Tensor run(const ops::DynamicSlice& op, Inputs in, const TensorType& result);

// indexing.cpp
Tensor run(const ops::Gather& op, Inputs in, const TensorType& result);
Tensor run(const ops::GatherElements& op, Inputs in, const TensorType& result);
Tensor run(const ops::GatherND& op, Inputs in, const TensorType& result);
Tensor run(const ops::ScatterElements& op, Inputs in, const TensorType& result);
Tensor run(const ops::ScatterND& op, Inputs in, const TensorType& result);
Tensor run(const ops::NonZero& op, Inputs in, const TensorType& result);

// suppression.cpp
Tensor run(const ops::NonMaxSuppression& op, Inputs in, const TensorType& result);

// control_flow.cpp
Tensors run(const ops::If& op, Inputs in, SizeValues& sizes);
Tensors run(const ops::Loop& op, Inputs in, SizeValues& sizes);
Tensors run(const ops::Bound& op, Inputs in, SizeValues& sizes);

// custom.cpp
Tensor run(const ops::Custom& op, Inputs in, const TensorType& result);

// What the loops share.

Tensor transposed(const Tensor& tensor, const std::vector<int64_t>& permutation);
Tensor broadcast(const Tensor& tensor, const Shape& shape);

/// The number of elements in axes [first, last) of a shape.
int64_t extent_of(const Shape& shape, size_t first, size_t last);

/// A position in an axis, from an index that counts from the end if negative. Out of range is an InputError.
int64_t checked_index(int64_t index, int64_t extent);

/// Steps `coordinates` to the next element of `shape` in row-major order.
inline void advance(std::vector<int64_t>& coordinates, const Shape& shape) {
  for (size_t axis = coordinates.size(); axis-- > 0;) {
    if (++coordinates[axis] < shape[axis]) return;
    coordinates[axis] = 0;
  }
}

/// Calls `function(T{})` with the widest type of `dtype`'s family: double, int64_t or uint64_t.
template <typename Function>
auto widened(DType dtype, const Function& function) {
  if (is_float(dtype)) return function(double{});
  return is_signed(dtype) ? function(int64_t{}) : function(uint64_t{});
}

/// The type in which sums and products of T wrap and do not overflow.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// These pass NaN on.
template <typename T>
T lesser(T a, T b) {
  return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}
template <typename T>
T greater(T a, T b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// The identity of Max (the lowest value) or of Min (the highest) in `dtype`, as a scalar.
Tensor extreme_value(DType dtype, bool highest);

}  // namespace tilewright::reference
