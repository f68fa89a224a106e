// Finds the arithmetic whose last bit matters. floor(41 / 41) is 1, and floor(41 * (1 / 41)) is 0.
#pragma once

#include <vector>

#include "ops/graph.hpp"

namespace tilewright::passes {

/// The most demanding reader that a float value can reach with its last bit intact. A convolution or a matrix
/// product with full-precision weights ends the search, since no two runtimes round its sums alike.
enum class Feeds {
  Nothing,
  /// ArgMax, TopK, suppression or a quantiser. They differ only at ties, which takes exact data.
  Ranking,
  /// A rounding, a remainder, a cast to an integer, or a comparison on which the result jumps.
  Threshold,
};

/// One for each value of the graph.
std::vector<Feeds> find_roundings(const Graph& graph);

/// Whether a convolution or a matrix product must keep its weights and its algorithm, given what its result
/// feeds.
bool must_stay_exact(const Graph& graph, const Node& contraction, Feeds feeds);

}  // namespace tilewright::passes
