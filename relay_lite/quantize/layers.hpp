// The layers that can be quantised, and the blocks of their weights.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/graph.hpp"
#include "relay_lite/quantize/rounding.hpp"

namespace tilewright::quantize {

enum class Mode { Int8, W8, W4, W4A8 };

/// A convolution, a product or a lookup with constant weights of floats, or a loop that has such layers.
struct Candidate {
  /// Nodes of one name, in any entry point, are quantised or kept together.
  std::string name;
  int64_t weight_bytes = 0;
  /// The weights' position among its inputs; -1 for a loop.
  int input = -1;
  /// Whether its other input is quantised too.
  bool has_activations = false;
  Shape block;
  int bits = 8;
};

/// The graph with its constants and batch norms folded. The rest takes only graphs that have been through
/// this.
Graph prepared(const Graph& graph);

/// By the position of their nodes.
std::map<int, Candidate> candidates_of(const Graph& graph, Mode mode);

/// The bytes that a package takes for the graph's distinct constants.
int64_t constant_bytes(const Graph& graph);

}  // namespace tilewright::quantize
