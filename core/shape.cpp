#include "core/shape.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace tilewright {

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](int64_t extent) { return extent >= 0; });
}

int64_t element_count(const Shape& shape) {
  if (!is_static(shape)) throw InputError("the shape {} has no fixed size", to_string(shape));
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count))
      throw InputError("the shape {} is too large", to_string(shape));
  }
  return count;
}

std::vector<int64_t> dense_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) {
    if (!text.empty()) text += 'x';
    text += extent == kDynamic ? "?" : std::to_string(extent);
  }
  return shape.empty() ? "scalar" : text;
}

TensorType TensorType::of(DType dtype, const Sizes& sizes) {
  TensorType type{dtype};
  for (const Size& size : sizes) type.shape.push_back(size.is_fixed() ? size.fixed() : kDynamic);
  if (std::ranges::any_of(sizes, &Size::is_live)) type.live = sizes;
  return type;
}

Size TensorType::size(size_t axis) const {
  if (!live.empty()) return live[axis];
  return shape[axis] == kDynamic ? Size::unknown() : Size(shape[axis]);
}

Sizes TensorType::sizes() const {
  Sizes sizes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = size(axis);
  return sizes;
}

int64_t TensorType::bytes() const { return element_count({element_count(shape), size_of(dtype)}); }

std::string to_string(const TensorType& type) {
  return fmt::format("{}[{}]", to_string(type.dtype), to_string(type.sizes()));
}

}  // namespace tilewright
