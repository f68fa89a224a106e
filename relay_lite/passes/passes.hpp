// The rewrites of a whole graph. Each keeps its inputs, its outputs and, but for rounding, its results.
#pragma once

#include "ops/graph.hpp"

namespace tilewright::passes {

/// A kernel may have about this many arguments on any device: they have at least 256 bytes for them.
inline constexpr int kMostArguments = 24;

/// Runs the passes below that belong to the opt level, in the order in which they stand here.
Graph optimize(const Graph& graph, int opt_level);

/// From -O0. Drops empty parts of a Concat, and makes a tree of one with more parts than a kernel can take.
Graph split_wide_concats(const Graph& graph);

/// From -O1. Evaluates nodes whose inputs are all constant, and drops those that change nothing.
Graph fold_constants(const Graph& graph);

/// From -O1. Moves a Pad with zeros into the Conv that reads it. Never into a pool: to MaxPool, zeros are
/// values.
Graph fold_padding(const Graph& graph);

/// From -O1. Folds the per-channel scales and shifts that follow a convolution or matmul, such as a batch
/// norm, into its weights and one bias.
Graph fold_scales(const Graph& graph);

/// From -O2. Makes a large 2-D MaxPool one along x and one along y: 26 comparisons for 13x13, and not 169.
Graph separate_pools(const Graph& graph);

}  // namespace tilewright::passes
