// A kernel cannot raise an error, so the host checks the indices of gathers and scatters: inputs before a
// run, and those that the model computes before it changes any state.
#pragma once

#include "runtime/package.hpp"

namespace tilewright::passes {

/// Per input, the shortest fixed axis that a gather indexes with all of its elements, unchanged; 0 if there
/// is none.
std::vector<int64_t> indexed_extents(const Graph& graph);

/// If any other index might be out of range, adds a last output that holds such indices, and says what its
/// parts are. See StepKind::Check. `checked_inputs` is as `indexed_extents`, for what the host does check.
std::vector<IndexCheck> watch_computed_indices(Graph& graph, std::span<const int64_t> checked_inputs);

}  // namespace tilewright::passes
