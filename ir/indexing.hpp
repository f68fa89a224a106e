// Index arithmetic that stays simple: flattening undoes unflattening before Halide sees either.
#pragma once

#include <Halide.h>

#include <vector>

#include "core/shape.hpp"

namespace tilewright::ir {

using Halide::Expr;

/// One int32 expression per axis, outermost first.
using Coordinates = std::vector<Expr>;

inline int ceil_div(int64_t value, int64_t divisor) {
  return static_cast<int>((value + divisor - 1) / divisor);
}
inline int round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * static_cast<int>(multiple);
}

/// index * scale + offset, with nothing added to the expression where they change nothing.
Expr affine(const Expr& index, int64_t scale, int64_t offset = 0);

/// The coordinates of the row-major `index`, which must lie within `shape`.
Coordinates unflatten(const Expr& index, const Shape& shape);

/// The sum of coordinates times strides. Coordinates that `unflatten` cut from one index are joined again
/// where their strides allow, which keeps division out of inner loops and vector loads dense.
Expr flatten(const Coordinates& coordinates, const std::vector<int64_t>& strides);

/// The axes from the largest stride to the smallest. Axes of extent 1 and broadcast axes come first.
std::vector<int> memory_order(const Shape& shape, const std::vector<int64_t>& strides);

/// Some of a tensor's axes, walked by one index.
struct AxisGroup {
  AxisGroup(const Shape& tensor_shape, std::vector<int> members);

  int size() const { return static_cast<int>(element_count(extents)); }
  /// Sets the coordinates of these axes.
  void assign(const Expr& index, Coordinates& coordinates) const;

  std::vector<int> axes;
  Shape extents;
};

}  // namespace tilewright::ir
