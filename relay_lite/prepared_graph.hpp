// An entry point or a loop's body after the passes, ready to be placed.
#pragma once

#include <span>
#include <vector>

#include "relay_lite/passes/fusion.hpp"
#include "runtime/package.hpp"
#include "schedules/target.hpp"

namespace tilewright {

struct PreparedGraph {
  /// If there are `checks`, its last output holds their indices.
  Graph graph;
  std::vector<IndexCheck> checks;
  /// In the order in which they are to run.
  std::vector<passes::Group> groups;
  /// For each value, whether it may not be stored as half. Empty if no target has half precision.
  std::vector<bool> wide;
};

/// Adds to each target's `fp32_layers`. The host checks the indices in `checked_inputs`: see
/// index_checks.hpp.
PreparedGraph prepare_graph(const Graph& graph, std::span<const int64_t> checked_inputs,
                            std::span<Target> targets);

}  // namespace tilewright
