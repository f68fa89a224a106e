// Finds the inputs that are indices, so that a run can check them before any kernel does its lookup.
#pragma once

#include "ops/graph.hpp"

namespace tilewright::passes {

/// Per input, the shortest axis that a gather indexes with all of its elements, unchanged; 0 if there is
/// none.
std::vector<int64_t> indexed_extents(const Graph& graph);

}  // namespace tilewright::passes
