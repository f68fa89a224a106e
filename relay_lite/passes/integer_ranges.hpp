// Carries the intervals of ops/te/bounds.hpp through a graph, which shows that most indices need no check.
#pragma once

#include "ops/graph.hpp"
#include "ops/te/bounds.hpp"

namespace tilewright::passes {

using IntegerRange = te::Range;

/// Per value, a range that holds each of its elements, given one for each input. Nothing is known of floats.
std::vector<IntegerRange> integer_ranges(const Graph& graph, std::span<const IntegerRange> inputs);

}  // namespace tilewright::passes
