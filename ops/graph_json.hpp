// Graphs as JSON, for packages, reproducers and workload keys.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/graph.hpp"

namespace tilewright {

/// A primitive's name and attributes on one line. Equal primitives give equal text.
std::string op_to_json(const Op& op);

/// The graph's structure. Its constants are appended to `constants`, and the text holds their positions.
std::string graph_to_json(const Graph& graph, std::vector<Tensor>& constants);

/// Rebuilds the graph through its shape rules, so that damaged text is an InputError.
Graph graph_from_json(std::string_view text, std::span<const Tensor> constants);

}  // namespace tilewright
