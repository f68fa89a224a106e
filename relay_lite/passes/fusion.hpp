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
/// reads it, if that has at most `most_channels` outputs. That saves a launch and a trip through memory, if
/// the schedule chooses to make one kernel of them.
std::vector<Group> join_separable(const Graph& graph, std::vector<Group> groups, int most_channels);

/// From -O3, on the CPU at fp32. Joins a 1x1 convolution to the depthwise convolution
/// that alone reads it.
std::vector<Group> join_expansions(const Graph& graph, std::vector<Group> groups);

/// From -O2. Joins a product, a softmax along its rows and a product with that, with the masks and scales
/// round them. See ir::find_attention.
std::vector<Group> join_attention(const Graph& graph, std::vector<Group> groups);

/// From -O2. Joins reductions along the same rows with the arithmetic before, between and after them, so that
/// a norm or a softmax is one kernel however it is spelt.
std::vector<Group> join_rows(const Graph& graph, std::vector<Group> groups);

/// From -O3, on GPUs. Joins elementwise work to the narrow matrix product or 1x1 convolution that alone reads
/// it. A product that may have just one row takes a norm too, however wide it is. The schedule chooses
/// whether to make one kernel of them.
std::vector<Group> join_prologues(const Graph& graph, std::vector<Group> groups);

/// Whether the node is a MatMul of floats by one matrix of weights, and has a single row at its smallest.
bool may_multiply_one_row(const Graph& graph, const Node& node);

/// From -O2. Joins a small Concat of views and the like to the elementwise work that alone reads it, as in a
/// rotary embedding.
std::vector<Group> join_concats(const Graph& graph, std::vector<Group> groups);

/// The group of these nodes, which are in order.
Group group_of(const Graph& graph, std::vector<int> nodes);

/// The group as a graph of its own. Its inputs are named by position.
Graph graph_of(const Graph& graph, const Group& group);

}  // namespace tilewright::passes
