// Finds what half precision cannot hold, from the arithmetic alone: masks, and the insides of norms.
#pragma once

#include <vector>

#include "ops/graph.hpp"

namespace tilewright::passes {

struct WideValues {
  /// For each value, whether it must be stored in float32.
  std::vector<bool> values;
  /// The layers that must be float32 throughout: those that hold the large constants, and products that read
  /// or make such values.
  std::vector<std::string> layers;
};

/// Half ends at 65504, and has 11 bits. These values are wide, however a model spells them:
///
/// - Whatever follows from a huge constant, until a function such as softmax bounds it.
/// - A mask or a position, from the input or the constant that holds it to the exponential or sine that reads
/// it.
/// - Products and exponentials on their way to a root, a logarithm or a divisor, as in a norm.
/// - Sums and means, for as long as they meet only each other and constants.
WideValues find_wide_values(const Graph& graph);

}  // namespace tilewright::passes
