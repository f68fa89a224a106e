// The definitions of the primitives that make each element from a few of their inputs'.
#pragma once

#include "ops/te/arithmetic.hpp"

namespace tilewright::te {

using Indices = std::vector<Expr>;

/// An element of `source`, and `fill` wherever the indices lie outside it.
Expr padded(const StageRef& source, const Indices& indices, const Expr& fill);

/// The element at `at` of an elementwise or data-movement primitive's result.
Expr moved_element(const Op& op, const std::vector<StageRef>& inputs, const Indices& at);

}  // namespace tilewright::te
