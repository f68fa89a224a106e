// A kernel cannot raise an error, so the host checks the indices of gathers: inputs before a run, and those
// that the model computes after it.
#pragma once

#include "runtime/package.hpp"

namespace tilewright::passes {

/// Per input, the shortest axis that a gather indexes with all of its elements, unchanged; 0 if there is
/// none.
std::vector<int64_t> indexed_extents(const Graph& graph);

/// If any other index might be out of range, adds a last output that holds such indices, and says what its
/// parts are. See Package::computed_indices.
std::vector<IndexCheck> watch_computed_indices(Graph& graph);

}  // namespace tilewright::passes
