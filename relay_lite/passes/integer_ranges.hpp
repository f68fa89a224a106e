// Bounds on a graph's integers, which show that most indices need no check.
#pragma once

#include <cstdint>
#include <span>

#include "ops/graph.hpp"

namespace tilewright::passes {

/// Both ends are included. By default nothing is known.
struct IntegerRange {
  int64_t low = INT64_MIN, high = INT64_MAX;

  bool within(const IntegerRange& other) const { return low >= other.low && high <= other.high; }
};

/// Per value, a range that holds each of its elements, given one for each input. Nothing is known of floats.
std::vector<IntegerRange> integer_ranges(const Graph& graph, std::span<const IntegerRange> inputs);

}  // namespace tilewright::passes
