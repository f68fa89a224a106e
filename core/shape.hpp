// Shapes and tensor types.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/size.hpp"

namespace tilewright {

/// Extents, outermost first. An empty shape is a scalar.
using Shape = std::vector<int64_t>;

/// An extent that is known only at run time: it has a range, or it depends on the data.
inline constexpr int64_t kDynamic = -1;

bool is_static(const Shape& shape);
/// The number of elements of a static shape. Throws InputError if it overflows.
int64_t element_count(const Shape& shape);
/// Row-major strides, in elements.
std::vector<int64_t> dense_strides(const Shape& shape);
/// Such as "1x3x224x224", "?x6" or "scalar".
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;
  /// Empty unless an extent is live. Then it has every axis, and `shape` has kDynamic for those.
  Sizes live;

  static TensorType of(DType dtype, const Sizes& sizes);

  int rank() const { return static_cast<int>(shape.size()); }
  /// Unknown where the data decides.
  Size size(size_t axis) const;
  Sizes sizes() const;
  /// Whether every extent is fixed or live, so that memory can be planned for it.
  bool is_bounded() const { return live.empty() ? is_static(shape) : live.is_known(); }
  /// The largest that a bounded type can be.
  TensorType largest() const { return {dtype, live.empty() ? shape : live.most()}; }
  TensorType at(const SizeValues& values) const { return live.empty() ? *this : of(dtype, live.at(values)); }
  int64_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

/// Such as "float32[1x3x224x224]" or "int64[1..8x1..512]".
std::string to_string(const TensorType& type);

}  // namespace tilewright
