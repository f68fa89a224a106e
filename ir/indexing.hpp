// Index arithmetic that stays simple: flattening undoes unflattening before Halide sees either.
#pragma once

#include <Halide.h>

#include <vector>

#include "core/shape.hpp"
#include "ir/sizes.hpp"

namespace tilewright::ir {

using Halide::Expr;

/// One int32 expression per axis, outermost first.
using Coordinates = std::vector<Expr>;

/// index * scale + offset, with nothing added to the expression where they change nothing.
Expr affine(const Expr& index, const Size& scale, const Size& offset = 0);

/// The coordinates of the row-major `index`, which must lie within `shape`.
Coordinates unflatten(const Expr& index, const Sizes& shape);

/// The sum of coordinates times strides. Coordinates that `unflatten` cut from one index are joined again
/// where their strides allow, which keeps division out of inner loops and vector loads dense.
Expr flatten(const Coordinates& coordinates, const Sizes& strides);

/// The axes from the largest stride to the smallest. Axes of extent 1 and broadcast axes come first.
std::vector<int> memory_order(const Sizes& shape, const Sizes& strides);

}  // namespace tilewright::ir
