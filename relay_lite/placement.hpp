// Gives each group of nodes a target, and each tensor a place in memory.
#pragma once

#include <span>

#include "relay_lite/placed_graph.hpp"

namespace tilewright {

/// Runs the passes on each of the graph's entry points, and places it. A group runs on the first target that
/// has a schedule for it, or else on the reference. From -O1 a view costs no step. From -O2 the kernels that
/// make the parts of a Concat write them where they belong, and states are updated in place.
PlacedGraph place_graph(const Graph& graph, std::span<Target> targets, ChoiceSource* choices);

}  // namespace tilewright
