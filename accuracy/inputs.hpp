// Inputs for checking and timing, where the user gives none.
#pragma once

#include <cstdint>

#include "runtime/package.hpp"

namespace tilewright {

/// Floats from -1 to 1, 8-bit integers over their whole range, and wider ones from 0 to 9, or within the axis
/// that they index. A fixed input has its value. The same seed gives the same tensors everywhere.
TensorMap seeded_inputs(const Graph& graph, uint64_t seed = 0);

/// A stored package no longer says which inputs index, so its wider integers are all 0.
TensorMap seeded_inputs(const Package& package, uint64_t seed = 0);

}  // namespace tilewright
