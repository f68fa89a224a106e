// Cuts a graph into the groups of nodes that each become one kernel.
#pragma once

#include <vector>

#include "ops/graph.hpp"

namespace tilewright::passes {

struct Group {
  /// In order. Only the last one's outputs are read outside the group.
  std::vector<int> nodes;
  /// The values that it reads and that are neither its own nor constant.
  std::vector<ValueId> inputs;
};

/// The groups, in an order in which they can run. At -O0 each node is one. From -O1 a group is at most one
/// anchor with the elementwise nodes after it (bias, residual, activation), or a chain of elementwise and
/// data-movement nodes. Views stay apart, as strides will mostly stand for them, and so from -O2 do Concats.
std::vector<Group> fuse(const Graph& graph, int opt_level);

/// Joins each small depthwise convolution, with its bias and activation, to the 1x1 convolution that alone
/// reads it. That saves a launch and a trip through memory, if the schedule chooses to make one kernel of
/// them.
std::vector<Group> join_separable(const Graph& graph, std::vector<Group> groups);

/// The group as a graph of its own. Its inputs are named by position.
Graph graph_of(const Graph& graph, const Group& group);

}  // namespace tilewright::passes
