// How much work the reference has with a node.
#pragma once

#include <span>

#include "ops/primitives.hpp"

namespace tilewright {

/// Roughly, the steps of the reference's innermost loops. Extents that depend on the data count as 1, and
/// subgraphs do not count. The types must have passed the shape rule.
int64_t reference_work(const Op& op, std::span<const TensorType> inputs, const TensorType& result);

}  // namespace tilewright
