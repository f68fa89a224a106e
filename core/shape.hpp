// Shapes and tensor types.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace tilewright {

/// Extents, outermost first. An empty shape is a scalar.
using Shape = std::vector<int64_t>;

/// An extent that depends on the data, and so is known only at run time.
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

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

/// Such as "float32[1x3x224x224]".
std::string to_string(const TensorType& type);

}  // namespace tilewright
