// Keeps weights of 8 and 4 bits from being folded into floats. Kernels unpack them: see ir/narrow_panels.hpp.
#pragma once

#include <vector>

#include "ops/graph.hpp"

namespace tilewright::passes {

/// Gives each convolution, product and lookup of such weights a Dequantize of its own, and moves the
/// transposes between them to the integers.
Graph expose_narrow_weights(const Graph& graph);

/// Whether a node, whose operands follow from constants, is such a Dequantize. `readers` are those of its
/// result.
bool stays_narrow(const Graph& graph, const Node& node, const std::vector<int>& readers);

/// The Gathers whose table is the transpose of a MatMul's weights, as tied embeddings are, each with that
/// MatMul.
std::vector<std::pair<const Node*, const Node*>> tied_tables(const Graph& graph);

}  // namespace tilewright::passes
