// The interval analysis of integers. It proves that an expression reads within its tensors, and that most of
// a graph's indices need no check.
#pragma once

#include "ops/te/expression.hpp"

namespace tilewright::te {

Range full_range(DType dtype);

/// The range of an elementwise primitive whose operands lie in `operands`, if it gives an integer of `dtype`
/// that provably does not wrap.
std::optional<Range> exact_range(const Op& op, DType dtype, std::span<const Range> operands);

/// Throws InputError unless each read is inside its tensor wherever its value is chosen. Ranges settle most
/// indices. The others are tried at every point, which also finds the place to name in the message.
void check_bounds(const Expr& body);

}  // namespace tilewright::te
