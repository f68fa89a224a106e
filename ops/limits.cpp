#include "ops/limits.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace tilewright {

void check_limits(const Shape& shape) {
  if (shape.size() > kMaxTensorRank)
    throw InputError("a tensor has {} axes, and the limit is {}", shape.size(), kMaxTensorRank);
  // Empty axes count as 1, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < kDynamic) throw InputError("the shape {} has a negative extent", to_string(shape));
    count *= std::clamp<int64_t>(extent, 1, kMaxTensorElements + 1);
    if (count > kMaxTensorElements)
      throw InputError("the shape {} is past the limit of {} elements", to_string(shape), kMaxTensorElements);
  }
}

void check_limits(const TensorType& type) {
  Shape largest = type.shape;
  for (size_t axis = 0; axis < type.live.size(); ++axis) {
    if (type.live[axis].is_live()) largest.at(axis) = type.live[axis].most();
  }
  check_limits(largest);
}

void check_node_count(size_t count) {
  if (count > kMaxGraphNodes) throw InputError("the model is past the limit of {} nodes", kMaxGraphNodes);
}

void check_table_entries(double count) {
  if (count > kMaxTableEntries)
    throw InputError("a table of {} entries is past the limit of {}", count, kMaxTableEntries);
}

}  // namespace tilewright
